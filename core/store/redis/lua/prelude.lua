-- What every script starts with, before fences.lua and messages.lua. A feature's files follow and add their operations to
-- `ops`; batch.lua comes last.
--
-- An operation gets its keys, then its arguments, and returns something that cjson can encode. Mind that cjson keeps
-- 14 digits, encodes an empty table as {} and decodes null as a truthy value.

local call = redis.call
local batch = cjson.decode(ARGV[1])
local time = call('TIME')
local micros = time[1] * 1000000 + time[2]

-- Redis's time in milliseconds: the only clock that decides anything.
local now = math.floor(micros / 1000)

local ops = {}

-- For an operation whose calls can share commands: gets the keys of a run of several calls before the first, and gives
-- the function that follows the last.
local around = {}

-- Defines the operations that the script has set apart as rarely needed, and gives `ops`.
local rare

-- True while Redis is out of memory.
local full = false

-- An operation calls this before it stores anything new. What ends or prolongs something does not, and so keeps working.
local function needRoom()
  if full then error('OOM Redis has reached its maxmemory', 0) end
end

-- A number from 10^8 up, exactly. `%.0f` takes several times as long, and `%d` alone may have only 32 bits.
local function digits(number)
  local low = number % 1e8
  return string.format('%d%08d', (number - low) / 1e8, low)
end

-- Makes a key that expires last at least `ttl` from now.
local function outlast(key, ttl)
  if call('PTTL', key) < ttl then call('PEXPIRE', key, ttl) end
end

-- What every script starts with. A feature's files add their operations to `ops`, and batch.lua, which comes last, runs
-- those that the batch names.
--
-- An operation gets its keys, then its arguments, and returns something that cjson can encode. Mind that cjson keeps
-- 14 digits, encodes an empty table as {} and decodes null as a truthy value.

local call = redis.call

-- The script's first argument, which batch.lua describes. It is for the store's own files.
local batch = cjson.decode(ARGV[1])

-- Redis's time in microseconds.
local time = call('TIME')
local micros = time[1] * 1000000 + time[2]

-- Redis's time in milliseconds: the only clock that decides anything.
local now = math.floor(micros / 1000)

-- If a feature defines `ops.afterBatch`, batch.lua calls that after the last operation.
local ops = {}

-- An operation whose calls can share commands may also have a function here, under the same name. It gets the keys and
-- the arguments of a run of several calls as two flat lists, and gives the results of the calls that it has done, by
-- their place in the run. The calls for which it has no result, or a false one, then run one by one.
local bulk = {}

-- Defines the operations that the script has set apart as rarely needed, and gives `ops`.
local rare

local full = batch.full == true

-- batch.lua calls this when Redis refuses the receipt for lack of memory.
local function markFull()
  full = true
end

-- Whether Redis is out of memory. An idempotent batch has no receipt, and so never finds that out.
local function isFull()
  return full
end

-- An operation calls this before it stores anything new. One that ends or prolongs something does not, so that it keeps
-- working on a full Redis.
local function needRoom()
  if full then error('OOM Redis has reached its maxmemory', 0) end
end

local bytesRead = 0

-- An operation calls this after a read that can be long. Each megabyte holds Redis for about a millisecond.
local function noteRead(bytes)
  bytesRead = bytesRead + bytes
end

-- Whether the batch has read so much that its other calls are left for another script.
local function hasReadEnough()
  return bytesRead > 4194304
end

-- Prints a number from 10^8 up exactly. `%.0f` takes several times as long, and `%d` alone may have only 32 bits.
local function digits(number)
  local low = number % 1e8
  return string.format('%d%08d', (number - low) / 1e8, low)
end

-- Makes a key that expires last at least `ttl` from now.
local function outlast(key, ttl)
  if call('PTTL', key) < ttl then call('PEXPIRE', key, ttl) end
end

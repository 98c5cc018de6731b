-- What every script starts with. A feature's files follow and add their operations to `ops`; batch.lua comes last.
--
-- An operation gets its keys, then its arguments, and returns something that cjson can encode. Mind that cjson keeps
-- 14 digits, encodes an empty table as {} and decodes null as a truthy value.

local call = redis.call
local batch = cjson.decode(ARGV[1])
local channels = batch[4]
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

-- The last keys of a batch are the fence counters of the tags that it touches. It gives fences above them all, and
-- batch.lua writes the highest back to each. The time makes fences rise even after the counters were lost.
local firstCounter = #KEYS + 1 - batch[6]
local highestFence, latestFence

-- Makes every later fence greater than `least`.
local function raiseFence(least)
  if not highestFence then
    local counters = call('MGET', unpack(KEYS, firstCounter))
    highestFence = micros - 1
    for i, counter in ipairs(counters) do
      if counter and counter ~= counters[i - 1] then highestFence = math.max(highestFence, tonumber(counter)) end
    end
  end
  if least > highestFence then highestFence = least end
end

-- Gives a fence as a string, and leaves it in `latestFence`.
local function nextFence()
  raiseFence(0)
  highestFence = highestFence + 1
  latestFence = digits(highestFence)
  return latestFence
end

-- Tells every instance, or the one whose ID `token` starts with. A refused PUBLISH is let go: the writes before it stand,
-- and waiters also wake by themselves.
local function publish(topic, message, token)
  redis.pcall('PUBLISH', channels .. (token and string.sub(token, 1, 10) or 'all'), cjson.encode({ topic, message }))
end

-- The messages for the instance that sent the batch, which get there sooner with the reply.
local mail = false

-- Tells a waiter on the instance whose ID `token` starts with. If the reply is lost, that instance's waiters all ask again.
local function wake(token, topic, message)
  if string.sub(token, 1, 10) ~= batch[5] then return publish(topic, message, token) end
  mail = mail or {}
  mail[#mail + 1] = { topic, message }
end

-- What every script starts with. A feature's files follow and add their operations to `ops`; batch.lua comes last.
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

-- True while Redis is out of memory.
local full = false

-- An operation calls this before it stores anything new. What ends or prolongs something does not, and so keeps working.
local function needRoom()
  if full then error('OOM Redis has reached its maxmemory', 0) end
end

-- The counters that this batch has raised, which batch.lua writes back.
local fences = {}

local function lastFence(counter)
  return fences[counter] or tonumber(call('GET', counter)) or 0
end

-- The next fence of a tag, as a string. The time makes it rise even after the counter was lost.
local function nextFence(counter)
  fences[counter] = math.max(lastFence(counter) + 1, micros)
  return string.format('%.0f', fences[counter])
end

-- Makes a tag's later fences greater than one that was issued elsewhere.
local function raiseFence(counter, fence)
  fences[counter] = math.max(lastFence(counter), fence)
end

-- Tells every instance. A refused PUBLISH is let go: the writes before it stand, and waiters also wake by themselves.
local function broadcast(topic, message, instance)
  redis.pcall('PUBLISH', batch[4] .. (instance or 'all'), cjson.encode({ topic, message }))
end

-- Tells the one instance whose ID `token` starts with.
local function wake(token, topic, message)
  broadcast(topic, message, string.sub(token, 1, 10))
end

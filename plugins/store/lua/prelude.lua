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

-- The counters that this batch has raised and their values, in the form of the MSET with which batch.lua writes them back.
local raised, placeOf = {}, {}

local function placeOfCounter(counter)
  local place = #raised + 2
  placeOf[counter], raised[place - 1], raised[place] = place, counter, call('GET', counter) or '0'
  return place
end

-- Makes a tag's last fence at least `least`, and `step` more than it was. Gives it as a string.
local function raiseFence(counter, least, step)
  local place = placeOf[counter] or placeOfCounter(counter)
  raised[place] = digits(math.max(raised[place] + step, least))
  return raised[place]
end

-- The time makes a tag's fences rise even after its counter was lost.
local function nextFence(counter)
  return raiseFence(counter, micros, 1)
end

local timeAsFence

-- As nextFence, but it may be one that this batch has given already, so it serves only a key's first grant in the batch.
local function sharedFence(counter)
  if placeOf[counter] then return raised[placeOf[counter]] end
  local place = placeOfCounter(counter)
  timeAsFence = timeAsFence or digits(micros)
  if #raised[place] > #timeAsFence or raised[place] >= timeAsFence then return nextFence(counter) end
  raised[place] = timeAsFence
  return timeAsFence
end

-- Tells every instance. A refused PUBLISH is let go: the writes before it stand, and waiters also wake by themselves.
local function broadcast(topic, message, instance)
  redis.pcall('PUBLISH', channels .. (instance or 'all'), cjson.encode({ topic, message }))
end

-- Tells the one instance whose ID `token` starts with.
local function wake(token, topic, message)
  broadcast(topic, message, string.sub(token, 1, 10))
end

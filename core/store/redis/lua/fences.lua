-- The last keys of a batch are the fence counters of the tags that it touches. The batch gives fences above them all,
-- and writes the highest back to each. No fence is below Redis's time, so fences rise even after a loss of data.
-- include ./prelude.lua

local firstCounter = #KEYS + 1 - batch.fenceCounters
local highestFence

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

-- Gives a new fence, as a string.
local function nextFence()
  raiseFence(0)
  highestFence = highestFence + 1
  return digits(highestFence)
end

-- batch.lua calls this after the last operation.
local function saveFences()
  if not highestFence then return end
  local fence, writes = digits(highestFence), {}
  for i = 0, #KEYS - firstCounter do writes[2 * i + 1], writes[2 * i + 2] = KEYS[firstCounter + i], fence end
  call('MSET', unpack(writes))
end

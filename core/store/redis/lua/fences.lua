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

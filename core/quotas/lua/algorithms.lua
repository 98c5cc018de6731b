-- How each algorithm counts. windows.ts has the same for the memory store.
--
-- A window is what one budget has counted, from its first use until nothing of that counts any more. It is a list
-- that starts with the four fields below, and goes on with those of its algorithm.
--
-- Each algorithm has these functions, whose `length` is that of the limit's window:
--   open(window, length)                     sets the end and its own fields in an empty window
--   rewind(window, length)                   brings times that lie in the future back to now, and says if any did
--   age(window, length)                      forgets what no longer counts
--   change(window, length, amount, usedAt)   counts an amount now, or takes back a negative one that came at `usedAt`
--   fallsTo(window, length, target)          gives the time at which USED will have fallen to `target`

-- include ../../store/redis/lua/prelude.lua

-- These are the first four fields of a window: when it ends, in epoch milliseconds; the ID that tells it from the
-- budget's later windows; the limit of the latest take; and what is counted.
local ENDS, ID, LIMIT, USED = 1, 2, 3, 4

local floor, max, min = math.floor, math.max, math.min
local MAX_SAFE_INTEGER = 9007199254740991

-- Redis builds these tables on every call, which is faster if they need not grow.
local fixed = { open = false, rewind = false, age = false, change = false, fallsTo = false }
local sliding = { open = false, rewind = false, age = false, change = false, fallsTo = false }
local bucket = { open = false, rewind = false, age = false, change = false, fallsTo = false }

-- A calendar is a fixed window too, whose length is what is left of the period.
function fixed.open(window, length)
  window[ENDS] = now + length
end

-- Redis's clock can go back, by a correction or in a failover. A use from what is now the future has happened by now.
function fixed.rewind(window, length)
  local isAhead = window[ENDS] > now + length
  if isAhead then window[ENDS] = now + length end
  return isAhead
end

function fixed.age() end

function fixed.change(window, _, amount)
  window[USED] = window[USED] + amount
end

function fixed.fallsTo(window)
  return window[ENDS]
end

-- Uses that are close in time are kept together, and are forgotten when the last of them is. There is at most one such
-- group for each fiftieth of the length. The newest has the amount NEWEST, and ends with the window. OLDER has the end
-- and the amount of each other one, oldest first, packed so that a take need not read them.
local NEWEST, OLDER = 5, 6
local GROUP, GROUP_SIZE = '<dd', 16

local function slotOf(time, length)
  return floor(time / (length < 100 and 1 or floor(length / 50)))
end

function sliding.open(window, length)
  window[ENDS], window[NEWEST], window[OLDER] = now + length, 0, ''
end

function sliding.rewind(window, length)
  if not fixed.rewind(window, length) then return false end
  while window[OLDER] ~= '' do
    local ends, amount = struct.unpack(GROUP, window[OLDER], #window[OLDER] - GROUP_SIZE + 1)
    if slotOf(ends, length) < slotOf(window[ENDS], length) then break end
    window[NEWEST], window[OLDER] = window[NEWEST] + amount, string.sub(window[OLDER], 1, -GROUP_SIZE - 1)
  end
  return true
end

function sliding.age(window)
  while window[OLDER] ~= '' do
    local ends, amount = struct.unpack(GROUP, window[OLDER])
    if ends > now then return end
    window[USED], window[OLDER] = window[USED] - amount, string.sub(window[OLDER], GROUP_SIZE + 1)
  end
end

local function takeBack(window, length, amount, slot)
  local groups = window[OLDER] .. struct.pack(GROUP, window[ENDS], window[NEWEST])
  for at = #groups - GROUP_SIZE + 1, 1, -GROUP_SIZE do
    local ends, had, after = struct.unpack(GROUP, groups, at)
    if slotOf(ends, length) == slot then
      local left = max(0, had - amount)
      window[USED] = window[USED] - (had - left)
      if window[USED] == 0 then return end
      local group = left > 0 and struct.pack(GROUP, ends, left) or ''
      groups = string.sub(groups, 1, at - 1) .. group .. string.sub(groups, after)
      window[OLDER] = string.sub(groups, 1, -GROUP_SIZE - 1)
      window[ENDS], window[NEWEST] = struct.unpack(GROUP, groups, #window[OLDER] + 1)
      return
    end
  end
end

function sliding.change(window, length, amount, usedAt)
  if amount < 0 then return takeBack(window, length, -amount, slotOf(usedAt + length, length)) end
  if slotOf(now + length, length) > slotOf(window[ENDS], length) then
    window[OLDER], window[NEWEST] = window[OLDER] .. struct.pack(GROUP, window[ENDS], window[NEWEST]), 0
  end
  window[ENDS], window[USED], window[NEWEST] = now + length, window[USED] + amount, window[NEWEST] + amount
end

function sliding.fallsTo(window, _, target)
  local left = window[USED]
  for at = 1, #window[OLDER], GROUP_SIZE do
    local ends, amount = struct.unpack(GROUP, window[OLDER], at)
    left = left - amount
    if left <= target then return ends end
  end
  return window[ENDS]
end

-- A bucket's window lasts until the bucket is full again. It counts in integers, so nothing drifts. A unit has as many
-- parts as the length has milliseconds, and LIMIT parts come back each millisecond. PARTS is how much of the next unit
-- had come back at the time REFILLED. BURST is the burst of the latest take, if it differs from LIMIT. No other window
-- has that field.
local REFILLED, PARTS, BURST = 5, 6, 7
local HUNDRED_YEARS = 3155760000000

function bucket.open(window)
  window[ENDS], window[REFILLED], window[PARTS] = now, now, 0
end

function bucket.rewind(window)
  local ahead = window[REFILLED] - now
  if ahead > 0 then window[REFILLED], window[ENDS] = now, window[ENDS] - ahead end
  return ahead > 0
end

function bucket.age(window, length)
  if now <= window[REFILLED] then return end
  local parts = window[PARTS] + (now - window[REFILLED]) * window[LIMIT]
  window[REFILLED], window[PARTS] = now, math.fmod(parts, length)
  window[USED] = window[USED] - floor((parts - window[PARTS]) / length + 0.5)
end

function bucket.fallsTo(window, length, target)
  local parts = (window[USED] - target) * length - window[PARTS]
  return window[REFILLED] + min(math.ceil(parts / window[LIMIT]), HUNDRED_YEARS)
end

function bucket.change(window, length, amount)
  window[USED] = window[USED] + amount
  window[ENDS] = bucket.fallsTo(window, length, 0)
end

local algorithms = { fixed = fixed, calendar = fixed, sliding = sliding, bucket = bucket }

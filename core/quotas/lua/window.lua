-- A window is a hash that expires at its end: `used`, `ends` in epoch ms, and an `id` that tells it from the next one.

-- Gives what is used, the end and the ID, or nothing if no window is open.
local function openWindow(key)
  local used, ends, id = unpack(call('HMGET', key, 'used', 'ends', 'id'))
  ends = used and tonumber(ends)
  if ends and ends > now then return used, ends, id end
end

local opened = 0

-- No two batches run in the same microsecond, and a count tells apart the windows of one.
local function newWindowId()
  opened = opened + 1
  return digits(micros) .. '.' .. opened
end

-- Counts a use if it fits. The first one opens the window.
--
-- keys       the window
-- arguments  the cost as a string, the limit, the window's length
-- reply      { whether it was allowed, what was used before, the window's end, the milliseconds until then, its ID }

function ops.take(key, cost, limit, length)
  local used, ends, id = openWindow(key)
  local allowed = (used or 0) + cost <= limit
  if allowed and cost ~= '0' then
    if used then
      call('HINCRBY', key, 'used', cost)
    else
      needRoom()
      ends, id = now + length, newWindowId()
      call('HSET', key, 'used', cost, 'ends', ends, 'id', id)
      call('PEXPIREAT', key, ends)
    end
  end
  return { allowed, used or 0, ends or now, (ends or now) - now, id or '' }
end

-- Gives a cost back to the window that counted it. A window in which nothing is used never opened.
--
-- keys       the window
-- arguments  the cost as a string, the window's ID

function ops.refund(key, cost, windowId)
  local _, _, id = openWindow(key)
  if id == windowId and call('HINCRBY', key, 'used', '-' .. cost) <= 0 then call('DEL', key) end
end

-- keys   the window
-- reply  { what is used, the window's end }, or false

function ops.peek(key)
  local used, ends = openWindow(key)
  return used and { used, ends }
end

-- keys  the window

function ops.reset(key)
  call('DEL', key)
end

-- A quota's window is a hash that expires at its end. It has the amount `used`, the time at which it `ends` in epoch
-- milliseconds, and an `id` that tells it from the next window of the same key.

-- include ../../store/redis/lua/prelude.lua

-- Gives what is used, the end and the ID, or nothing if no window is open.
local function readWindow(key)
  local used, ends, id = unpack(call('HMGET', key, 'used', 'ends', 'id'))
  ends = used and tonumber(ends)
  if ends and ends > now then return used, ends, id end
end

local windowsOpened = 0

-- No two batches run in the same microsecond, and a count tells apart the windows that one batch opens.
local function newWindowId()
  windowsOpened = windowsOpened + 1
  return digits(micros) .. '.' .. windowsOpened
end

-- Counts a use if it fits. The first one opens the window.
--
-- keys       the window
-- arguments  the cost as a string, the limit, the window's length
-- reply      { whether it was allowed, what was used before, the window's end, the milliseconds until then, its ID }

function ops.take(key, cost, limit, length)
  local used, ends, id = readWindow(key)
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

-- Gives a cost back to the window that counted it. If nothing is used then, the window is closed.
--
-- keys       the window
-- arguments  the cost as a string, the window's ID

function ops.refund(key, cost, windowId)
  local _, _, id = readWindow(key)
  if id == windowId and call('HINCRBY', key, 'used', '-' .. cost) <= 0 then call('DEL', key) end
end

-- Reads a window without counting anything.
--
-- keys   the window
-- reply  { what is used, the window's end }, or false if none is open

function ops.peek(key)
  local used, ends = readWindow(key)
  return used and { used, ends }
end

-- Closes a window.
--
-- keys  the window

function ops.reset(key)
  call('DEL', key)
end

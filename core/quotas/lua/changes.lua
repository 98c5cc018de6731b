-- The rarer ways to change a key. They have the four keys of those in budgets.lua.

-- include ../../store/redis/lua/prelude.lua
-- include ./algorithms.lua
-- include ./stored.lua
-- include ./budgets.lua
-- include ./migration.lua
-- include ./waiting.lua

function ops.addBlock(windows, ends, length)
  if not next(windows) then needRoom() end
  windows.block = { ends, 'block', 0, 1, length }
end

-- Makes an operation of `body` that first takes the members of `Seen` in backend.ts, or false for each. It replies
-- 'changed' if the key is no longer so.
local function ifSeen(body)
  return function(line, key, oldKey, standby, blockedUntil, windowId, ...)
    local windows = load(key)
    if blockedUntil and blockedUntil ~= (windows.block and windows.block[ENDS] or 0) then return 'changed' end
    local isOpen = not windowId or (select(2, readOldWindow(oldKey)) or {})[ID] == windowId
    for _, window in pairs(windows) do isOpen = isOpen or window[ID] == windowId end
    if not isOpen then return 'changed' end
    return body(windows, line, key, oldKey, standby, ...)
  end
end

-- Makes a key's block last at least until a moment.
--
-- arguments  a time in milliseconds; whether it counts from now, and not from the epoch
-- reply      when the block ends; whether the key had none before

ops.block = ifSeen(function(windows, _, key, _, _, time, fromNow)
  local old, ends = windows.block, fromNow and now + time or time
  if rewindBlock(windows) then save(key, windows) end
  if old and old[ENDS] >= ends then return { old[ENDS], false } end
  if ends <= now then return { ends, false } end
  ops.addBlock(windows, ends, fromNow and time or nil)
  save(key, windows)
  return { ends, not old }
end)

-- reply  whether the key was blocked

ops.unblock = ifSeen(function(windows, line, key, _, standby)
  if not windows.block then return false end
  windows.block = nil
  save(key, windows)
  ops.offerRoom(line, standby)
  return true
end)

-- Closes every window of a key, and ends its block.
--
-- reply  whether there was either

ops.reset = ifSeen(function(_, line, key, oldKey, standby)
  ops.offerRoom(line, standby)
  return call('DEL', key, oldKey) > 0
end)

-- As `settle`, for uses that no take has asked for room for.

function ops.record(...)
  needRoom()
  return ops.settle(...)
end

-- The rarer ways to change a key. They have the four keys of those in budgets.lua.

-- include ../../store/redis/lua/prelude.lua
-- include ./algorithms.lua
-- include ./stored.lua
-- include ./budgets.lua
-- include ./waiting.lua

function ops.addBlock(windows, ends, length)
  if not next(windows) then needRoom() end
  windows.block = { ends, 'block', 0, 1, length }
end

-- Makes a key's block last at least until a moment.
--
-- arguments  a time in milliseconds; whether it counts from now, and not from the epoch
-- reply      when the block ends; whether the key had none before

function ops.block(_, key, _, _, time, fromNow)
  local windows, ends = load(key), fromNow and now + time or time
  local old = windows.block
  if rewindBlock(windows) then save(key, windows) end
  if old and old[ENDS] >= ends then return { old[ENDS], false } end
  if ends <= now then return { ends, false } end
  ops.addBlock(windows, ends, fromNow and time or nil)
  save(key, windows)
  return { ends, not old }
end

-- reply  whether the key was blocked

function ops.unblock(line, key, _, standby)
  local windows = load(key)
  if not windows.block then return false end
  windows.block = nil
  save(key, windows)
  ops.offerRoom(line, standby)
  return true
end

-- Closes every window of a key, and ends its block.
--
-- reply  whether there was either

function ops.reset(line, key, oldKey, standby)
  ops.offerRoom(line, standby)
  return call('DEL', key, oldKey) > 0
end

-- As `settle`, for uses that no take has asked for room for.

function ops.record(...)
  needRoom()
  return ops.settle(...)
end

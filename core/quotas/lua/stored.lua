-- How the windows of a key are stored: in one string, which expires with the last of them. It is a MessagePack map from
-- each budget to its window. Unlike cjson, that keeps large numbers exact. A block is one more window in it, under the
-- name `block`. If it was set for a length of time, and not until a moment, it has that length as a fifth field.

-- include ../../store/redis/lua/prelude.lua
-- include ./algorithms.lua

local BLOCK_LENGTH = 5

local function rewindBlock(windows)
  local block = windows.block
  return block and block[BLOCK_LENGTH] and fixed.rewind(block, block[BLOCK_LENGTH])
end

-- What the next `load` of a key would get, where that has been read ahead.
local fetched = {}

-- When the key that was last loaded or saved expires.
local expiry

-- Gives the open windows by budget.
local function load(key)
  local stored = fetched[key]
  if stored == nil then stored = call('GET', key) else fetched[key] = nil end
  local windows = stored and cmsgpack.unpack(stored) or {}
  expiry = 0
  for budget, window in pairs(windows) do
    local ends = window[ENDS]
    if ends <= now then
      windows[budget] = nil
    elseif ends > expiry then
      expiry = ends
    end
  end
  return windows
end

-- Writes the key that was last loaded. A window in which nothing is used is closed.
local function save(key, windows)
  local ends = 0
  for budget, window in pairs(windows) do
    if window[USED] <= 0 then
      windows[budget] = nil
    elseif window[ENDS] > ends then
      ends = window[ENDS]
    end
  end
  if ends == 0 then
    call('DEL', key)
  elseif ends == expiry then
    call('SET', key, cmsgpack.pack(windows), 'KEEPTTL')
  else
    call('SET', key, cmsgpack.pack(windows), 'PXAT', digits(ends))
  end
  expiry = ends
end

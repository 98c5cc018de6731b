-- An ID's entry is one string, so that a fresh claim is a single SET. Its first line has the token, the fingerprint,
-- `keep` and the IDs of the instances that wait, with spaces between them. The outcome follows, once there is one.
--
-- The entry expires `keep` after its claim lapses or ends, so its time to live tells whether the claim still stands.

-- include ../../store/redis/lua/prelude.lua

local function entryOf(token, fingerprint, keep, waiters, outcome)
  return token .. ' ' .. fingerprint .. ' ' .. keep .. ' ' .. waiters .. '\n' .. outcome
end

-- Gives the first four strings that `entryOf` took, the outcome's length and the whole entry, or nothing if there is no
-- entry. Few callers need the outcome itself, and a copy of a long one takes as much time again.
local function readEntry(key)
  local text = call('GET', key)
  if not text then return end
  noteRead(#text)
  local token, fingerprint, keep, waiters, rest = string.match(text, '^([^ ]+) ([^ ]*) (%d+) ([^\n]*)\n()')
  return token, fingerprint, keep, waiters, #text - rest + 1, text
end

-- Gives the outcome from the last two results of `readEntry`.
local function outcomeOf(length, text)
  return string.sub(text, #text - length + 1)
end

-- The milliseconds until the claim lapses: 0 or less once it has lapsed or ended.
local function claimLeft(key, keep)
  return call('PTTL', key) - keep
end

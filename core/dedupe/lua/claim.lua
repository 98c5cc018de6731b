-- Claims an ID, or tells why it is taken.
--
-- keys       the ID's entry
-- arguments  token, fingerprint, ttl plus keep and keep as strings, and whether to wake the caller's instance
-- reply      true if claimed, or one of
--              { 'running', token, fingerprint, ms until it lapses }
--              { 'kept', token, fingerprint, outcome or false }
--            An outcome is given as its length if it is too long for a receipt; read.lua fetches it.

-- include ../../store/redis/lua/prelude.lua
-- include ./entry.lua

local INLINE_BYTES = 2048

-- Gives an outcome as the reply has it: itself, its length if it is too long, or false if there is none.
local function inline(length, text)
  return length > INLINE_BYTES and length or length > 0 and outcomeOf(length, text)
end

-- Gives the reply for an entry that has `entryLeft` milliseconds to live.
local function taken(entry, entryLeft, token, watch)
  local holder, heldFingerprint, heldKeep, waiters, length, text = readEntry(entry)
  local left = entryLeft - heldKeep
  if length > 0 or left <= 0 then return { 'kept', holder, heldFingerprint, inline(length, text) } end

  local instance = string.sub(token, 1, 10) .. ' '
  if watch and not string.find(waiters, instance, 1, true) then
    call('SET', entry, entryOf(holder, heldFingerprint, heldKeep, waiters .. instance, ''), 'KEEPTTL')
  end
  return { 'running', holder, heldFingerprint, left }
end

function ops.claim(entry, token, fingerprint, life, keep, watch)
  local claimed = entryOf(token, fingerprint, keep, '', '')
  if not isFull() and call('SET', entry, claimed, 'NX', 'PX', life) then return true end

  -- Redis expires keys by the time at which the script began, so an entry can be seen just past its end.
  local entryLeft = call('PTTL', entry)
  if entryLeft > 0 then return taken(entry, entryLeft, token, watch) end
  needRoom()
  call('SET', entry, claimed, 'PX', life)
  return true
end

-- As `claim`, on a path that has routes with constraints. An entry that names no tenant stands in for a missing one.
--
-- keys       the ID's entry without its constraints; the ID's entry
-- arguments  whether that older entry can only be the caller's own; those of `claim`
-- reply      that of `claim`, with true added if a kept outcome is the older entry's

function ops.claimOrOlder(older, entry, isOwn, token, fingerprint, life, keep, watch)
  local olderLeft = call('PTTL', older)
  if olderLeft > 0 and (older == entry or call('PTTL', entry) <= 0) then
    local holder, heldFingerprint = readEntry(older)
    -- See OF_DEFAULT_ROUTE in fingerprints.ts.
    if string.sub(heldFingerprint, 1, 1) ~= '=' then
      if not isOwn then return { 'kept', holder, '', false } end
      local reply = taken(older, olderLeft, token, watch)
      reply[5] = true
      return reply
    end
  end
  return ops.claim(entry, token, fingerprint, life, keep, watch)
end

-- As those two, for a caller that has waited: it first looks for what the awaited claim left.
--
-- keys   the awaited claim's outcome; those of the other operation
-- reply  { 'shared', outcome, its age in ms }, or that of the other operation

local function sharedOr(claim, shared, ...)
  local at, outcome = unpack(call('HMGET', shared, 'at', 'outcome'))
  if not at then return claim(...) end
  noteRead(#outcome)
  return { 'shared', inline(#outcome, outcome), (micros - at) / 1000 }
end

function ops.claimAfterWait(...) return sharedOr(ops.claim, ...) end

function ops.claimOrOlderAfterWait(...) return sharedOr(ops.claimOrOlder, ...) end

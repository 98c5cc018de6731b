-- Claims an ID, or tells what stands in the way.
--
-- keys       the ID's entry; the awaited claim's outcome, or the entry again if none is awaited
-- arguments  token, fingerprint, ttl, keep, and whether to wake the caller's instance
-- reply      true if claimed, or one of
--              { 'running', token, fingerprint, ms until it lapses }
--              { 'kept', token, fingerprint, outcome or false }
--              { 'shared', outcome, its age in ms }
--            An outcome is given as true if it is too long for a receipt; `read` fetches it.
--
-- An entry is a hash of: token, fingerprint, until (when the claim lapses, or when it ended), keep (how long the entry
-- outlives that), waiters (the IDs of their instances, joined) and outcome.

local INLINE_BYTES = 2048

local function outcomeIn(key)
  local size = call('HSTRLEN', key, 'outcome')
  return size > INLINE_BYTES or (size > 0 and call('HGET', key, 'outcome'))
end

function ops.claim(entry, shared, token, fingerprint, ttl, keep, watch)
  local sharedAt = shared ~= entry and call('HGET', shared, 'at')
  if sharedAt then return { 'shared', outcomeIn(shared), (micros - sharedAt) / 1000 } end

  local holder, heldPrint, deadline, heldKeep, waiters = unpack(call('HMGET', entry, 'token', 'fingerprint', 'until', 'keep', 'waiters'))
  -- Redis expires keys by the time at which the script began, so an entry can be seen just past its end.
  if not holder or deadline + heldKeep <= now then
    needRoom()
    if holder then call('DEL', entry) end
    call('HSET', entry, 'token', token, 'fingerprint', fingerprint, 'until', now + ttl, 'keep', keep)
    call('PEXPIREAT', entry, now + ttl + keep)
    return true
  end

  local outcome = outcomeIn(entry)
  if outcome or deadline - now <= 0 then return { 'kept', holder, heldPrint, outcome } end

  local instance = string.sub(token, 1, 10) .. ' '
  if watch and not string.find(waiters or '', instance, 1, true) then
    call('HSET', entry, 'waiters', (waiters or '') .. instance)
  end
  return { 'running', holder, heldPrint, deadline - now }
end

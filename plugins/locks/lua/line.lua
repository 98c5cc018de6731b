-- What `acquire`, `renew` and `release` do in a crowd, with the same replies, and a waiter's sign of life.

function ops.join(key, counter, ticket, maxWaiters)
  local holder, fence = holderAlone(key)
  if holder then
    if maxWaiters == 0 then return false end
    local expiry = now + call('PTTL', key)
    call('DEL', key)
    addHolder(key, holder, fence, expiry)
  end

  local _, ttl = terms(ticket)
  call('ZADD', key, score(LINE, (highest(key, LINE) or 0) + 1), LINE.letter .. ticket, score(PULSES, now + ttl), PULSES.letter .. ticket)
  local reply = answer(key, counter, ticket)
  if type(reply) == 'string' or countAbove(key, PULSES, now) <= maxWaiters then return reply end
  remove(key, ticket)
  expireCrowd(key)
  return false
end

function ops.prolong(key, ticket, ttl)
  if not heldUntil(key, ticket) then return false end
  call('ZADD', key, 'GT', score(HOLDS, now + ttl), HOLDS.letter .. ticket)
  expireCrowd(key)
  return true
end

function ops.leave(key, counter, ticket)
  local held = heldUntil(key, ticket) and true
  local place = not held and valueOf(key, LINE, ticket)
  if remove(key, ticket) > 0 then admit(key, counter, nil, true) end
  if place then
    local _, behind = lowest(key, LINE, place)
    if behind then remind(key, behind) end
  end
  return held
end

-- Keeps a waiter's place. If it was let in meanwhile, its lease starts afresh.
--
-- keys       the lock, the fence counter
-- arguments  the ticket
-- reply      as for acquire, but false means that the ticket is neither in line nor a holder

function ops.poll(key, counter, ticket)
  local _, ttl = terms(ticket)
  local holder, fence = holderAlone(key)
  if ops.renew(key, ticket, ttl) then return fence or fenceOf(key, ticket) end
  if holder or (valueOf(key, PULSES, ticket) or 0) <= now then return false end

  call('ZADD', key, score(PULSES, now + ttl), PULSES.letter .. ticket)
  return answer(key, counter, ticket)
end

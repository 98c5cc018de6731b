-- What `acquire`, `renew` and `release` do in a crowd, with the same replies, and a waiter's sign of life.

function ops.join(key, ticket, maxWaiters)
  local holder, fence = holderAlone(key)
  if holder then
    if maxWaiters == 0 then return false end
    local expiry = now + call('PTTL', key)
    call('DEL', key)
    addHolder(key, holder, fence, expiry)
  end

  local permits, ttl = terms(ticket)
  local lastPlace, ahead = highest(key, LINE)
  call('ZADD', key, score(LINE, (lastPlace or 0) + 1), LINE.letter .. ticket, score(PULSES, now + ttl), PULSES.letter .. ticket)

  -- Behind a live waiter an exclusive one cannot get in, so if there is room, moving the line is left to those ahead.
  local blocked = ahead and permits == 1 and valueOf(key, PULSES, ahead) or now
  if blocked > now and countAbove(key, PULSES, now) <= maxWaiters then
    outlast(key, ttl)
    return blocked - now
  end

  local reply = answer(key, ticket)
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

function ops.leave(key, ticket)
  if passOn(key, ticket) then return true end
  local held = heldUntil(key, ticket) and true
  local place = not held and valueOf(key, LINE, ticket)
  if remove(key, ticket) > 0 then admit(key, nil, true) end
  if place then
    local _, behind = lowest(key, LINE, place)
    if behind then remind(key, behind) end
  end
  return held
end

-- Keeps a waiter's place. If it was let in meanwhile, its lease starts afresh.
--
-- keys       the lock
-- arguments  the ticket
-- reply      as for acquire, but false means that the ticket is neither in line nor a holder

function ops.poll(key, ticket)
  local _, ttl = terms(ticket)
  local holder, fence = holderAlone(key)
  if ops.renew(key, ticket, ttl) then return fence or fenceOf(key, ticket) end
  if holder or (valueOf(key, PULSES, ticket) or 0) <= now then return false end

  call('ZADD', key, score(PULSES, now + ttl), PULSES.letter .. ticket)
  return answer(key, ticket)
end

-- What `acquire`, `renew` and `release` do on a contended lock, with the same replies, and a waiter's poll.

-- include ../../store/redis/lua/prelude.lua
-- include ./uncontended.lua
-- include ./contended.lua
-- include ./admit.lua

-- Moves the line, and then gives a waiter its fence or the milliseconds that it may sleep.
local function admitAndReply(key, ticket)
  local finished = admit(key, ticket)
  if heldUntil(key, ticket) then return fenceOf(key, ticket) end
  return finished and blockedUntil(key, ticket) - now or 0
end

-- Puts a ticket in line, for `acquire`. An uncontended lock becomes a sorted set first. The waiters that the ticket
-- passes do not count towards its `maxWaiters`, so a crowd of a low priority cannot keep it out.
function ops.join(key, ticket, maxWaiters, priority)
  local holder, fence = uncontendedHolder(key)
  if holder then
    if maxWaiters == 0 then return false end
    local expiry = now + call('PTTL', key)
    call('DEL', key)
    addHolder(key, holder, fence, expiry)
  end

  local permits, ttl = termsOf(ticket)
  local ahead, passed = enqueue(key, ticket, ttl, priority or 0)
  maxWaiters = maxWaiters > 0 and maxWaiters + passed or 0

  -- An exclusive waiter cannot get in behind a live one. So if the line has room, moving it is left to those ahead.
  local blocked = ahead and permits == 1 and valueOf(key, WAITER_EXPIRY, ahead) or now
  if blocked > now and countAbove(key, WAITER_EXPIRY, now) <= maxWaiters then
    outlast(key, ttl)
    return blocked - now
  end

  local reply = admitAndReply(key, ticket)
  local granted = type(reply) == 'string'
  if granted or countAbove(key, WAITER_EXPIRY, now) <= maxWaiters then return reply end
  removeTicket(key, ticket)
  expireWithLast(key)
  return false
end

-- Moves a holder's expiry forward, for `renew`.
function ops.prolong(key, ticket, ttl)
  if not heldUntil(key, ticket) then return false end
  call('ZADD', key, 'GT', score(HOLDER_EXPIRY, now + ttl), HOLDER_EXPIRY.letter .. ticket)
  expireWithLast(key)
  return true
end

-- Takes a holder or a waiter out and moves the line, for `release`.
function ops.leave(key, ticket)
  if handToNext(key, ticket) then return true end
  local held = heldUntil(key, ticket) and true
  local place = not held and valueOf(key, WAITER_PLACE, ticket)
  if removeTicket(key, ticket) > 0 then admit(key, nil, true) end
  if place then
    local _, behind = lowest(key, WAITER_PLACE, place)
    if behind then wakeIfLapseComesFirst(key, behind) end
  end
  return held
end

-- Keeps a waiter's place. If it was let in meanwhile, its lease starts afresh.
--
-- keys       the lock
-- arguments  the ticket
-- reply      as for acquire, but false means that the ticket is neither in line nor a holder

function ops.poll(key, ticket)
  local _, ttl = termsOf(ticket)
  local holder, fence = uncontendedHolder(key)
  if ops.renew(key, ticket, ttl) then return fence or fenceOf(key, ticket) end
  if holder or (valueOf(key, WAITER_EXPIRY, ticket) or 0) <= now then return false end

  call('ZADD', key, score(WAITER_EXPIRY, now + ttl), WAITER_EXPIRY.letter .. ticket)
  return admitAndReply(key, ticket)
end

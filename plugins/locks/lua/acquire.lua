-- Takes the lock, or joins its line.
--
-- keys       the lock, the fence counter
-- arguments  the ticket; its ttl as a string if it is exclusive, else false; the most waiters, which is 0 to try only
-- reply      the fence as a string; the milliseconds to sleep as a waiter; or false if there is no room in the line

function ops.acquire(key, counter, ticket, exclusiveTtl, maxWaiters)
  needRoom()
  if exclusiveTtl then
    local fence = nextFence(counter)
    if call('SET', key, fence .. ticket, 'NX', 'PX', exclusiveTtl) then return fence end
  end

  local fence, holder = alone(key)
  if holder then
    if maxWaiters == 0 then return false end
    local expiry = now + call('PTTL', key)
    call('DEL', key)
    addHolder(key, holder, fence, expiry)
  end

  local _, ttl = terms(ticket)
  call('ZADD', key, LINE[2] + (highest(key, LINE) or 0) + 1, LINE[1] .. ticket, PULSES[2] + now + ttl, PULSES[1] .. ticket)
  local reply = answer(key, counter, ticket)
  if type(reply) == 'string' or countAbove(key, PULSES, now) <= maxWaiters then return reply end
  remove(key, ticket)
  expireCrowd(key)
  return false
end

-- A waiter's sign of life. If it was let in meanwhile, its lease starts afresh.
--
-- keys       the lock, the fence counter
-- arguments  the ticket
-- reply      as for acquire, but false means that the ticket is neither in line nor a holder

function ops.poll(key, counter, ticket)
  local _, ttl = terms(ticket)
  local fence = alone(key)
  if ops.renew(key, ticket, ttl) then return fence or fenceOf(key, ticket) end
  if fence or (valueOf(key, PULSES, ticket) or 0) <= now then return false end

  call('ZADD', key, PULSES[2] + now + ttl, PULSES[1] .. ticket)
  return answer(key, counter, ticket)
end

-- Makes a lease last at least `ttl` from now. It never shortens one: another instance may be relying on it.
--
-- keys       the lock
-- arguments  the ticket, the ttl
-- reply      whether the ticket holds the lock

function ops.renew(key, ticket, ttl)
  local _, holder = alone(key)
  if holder then
    if holder == ticket and call('PTTL', key) < ttl then call('PEXPIRE', key, ttl) end
    return holder == ticket
  end

  if not heldUntil(key, ticket) then return false end
  call('ZADD', key, 'GT', now + ttl, HOLDS[1] .. ticket)
  expireCrowd(key)
  return true
end

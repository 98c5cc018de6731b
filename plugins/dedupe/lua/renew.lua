-- Prolongs a claim.
--
-- keys       the ID's entry
-- arguments  token, ttl
-- reply      whether the claim still stood

function ops.renew(entry, token, ttl)
  local holder, deadline, keep = unpack(call('HMGET', entry, 'token', 'until', 'keep'))
  if holder ~= token or deadline - now <= 0 then return false end
  call('HSET', entry, 'until', now + ttl)
  call('PEXPIREAT', entry, now + ttl + keep)
  return true
end

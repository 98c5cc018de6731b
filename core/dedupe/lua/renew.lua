-- Prolongs a claim.
--
-- keys       the ID's entry
-- arguments  token, ttl
-- reply      whether the claim still stood

function ops.renew(entry, token, ttl)
  local holder, _, keep = readEntry(entry)
  if holder ~= token or claimLeft(entry, keep) <= 0 then return false end
  call('PEXPIRE', entry, ttl + keep)
  return true
end

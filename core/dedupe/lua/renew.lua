-- Prolongs a claim.
--
-- keys       the ID's entry
-- arguments  token, ttl
-- reply      false if the claim had lapsed or ended

-- include ../../store/redis/lua/prelude.lua
-- include ./entry.lua

function ops.renew(entry, token, ttl)
  local holder, _, keep = readEntry(entry)
  if holder ~= token or claimLeft(entry, keep) <= 0 then return false end
  call('PEXPIRE', entry, ttl + keep)
  return true
end

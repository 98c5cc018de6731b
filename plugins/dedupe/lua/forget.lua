-- Drops what is kept for an ID. Work that is running stays claimed.
--
-- keys   the ID's entry
-- reply  whether anything was kept

function ops.forget(entry)
  local deadline = call('HGET', entry, 'until')
  if not deadline then return false end
  if deadline - now <= 0 then return call('DEL', entry) == 1 end
  if call('HDEL', entry, 'outcome') == 0 then return false end
  call('HSET', entry, 'keep', 0)
  call('PEXPIREAT', entry, deadline)
  return true
end

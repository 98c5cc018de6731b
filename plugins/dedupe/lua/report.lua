-- Stores an outcome, ends the claim and wakes its waiters.
--
-- keys       the ID's entry; the claim's outcome
-- arguments  token; the outcome, false for none, or true for one that was left out in case nobody waits;
--            keep, or false to leave it; whether the work has ended; how long waiters have to fetch the outcome
-- reply      true if the outcome that was left out is wanted, in which case nothing has changed

function ops.report(entry, shared, token, outcome, keep, ended, linger)
  local holder, deadline, heldKeep, waiters = unpack(call('HMGET', entry, 'token', 'until', 'keep', 'waiters'))
  if holder ~= token then return false end

  if waiters then
    if outcome == true then return true end
    if outcome then
      call('HSET', shared, 'token', token, 'outcome', outcome, 'at', micros)
      call('PEXPIRE', shared, linger)
    end
    for instance in string.gmatch(waiters, '%S+') do wake(instance, 'dedupe:' .. token, true) end
  end

  keep = keep or tonumber(heldKeep)
  if ended and keep == 0 then
    call('DEL', entry)
    return false
  end

  if ended then deadline = now end
  if keep > 0 and type(outcome) == 'string' then
    call('HSET', entry, 'until', deadline, 'keep', keep, 'outcome', outcome)
  else
    call('HSET', entry, 'until', deadline, 'keep', keep)
  end
  call('PEXPIREAT', entry, deadline + keep)
  return false
end

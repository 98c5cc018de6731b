-- Stores an outcome, ends the claim and wakes its waiters.
--
-- keys       the ID's entry; the claim's outcome
-- arguments  token
--            the outcome, false for none, or true for one that was left out in case nobody waits
--            keep as a string, or false to leave it
--            whether the work has ended
--            how long waiters have to fetch the outcome
-- reply      true if the outcome that was left out is awaited, in which case nothing has changed

-- include ../../store/redis/lua/prelude.lua
-- include ../../store/redis/lua/messages.lua
-- include ./entry.lua

function ops.report(entry, shared, token, outcome, keep, ended, linger)
  local holder, fingerprint, heldKeep, waiters, length, text = readEntry(entry)
  if holder ~= token then return false end

  keep = keep or heldKeep
  if waiters ~= '' then
    if outcome == true then return true end
    if outcome and (outcome ~= 'T' or keep == '0') then
      call('HSET', shared, 'outcome', outcome, 'at', micros)
      call('PEXPIRE', shared, linger)
    end
    for instance in string.gmatch(waiters, '%S+') do wake(instance, 'dedupe:' .. token, true) end
  end

  local keepsOutcome = keep ~= '0' and type(outcome) == 'string'
  local life = ended and keep or claimLeft(entry, heldKeep) + keep
  if tonumber(life) <= 0 then
    call('DEL', entry)
  elseif keepsOutcome or keep ~= heldKeep then
    local kept = keepsOutcome and outcome or outcomeOf(length, text)
    call('SET', entry, entryOf(token, fingerprint, keep, waiters, kept), 'PX', life)
  else
    call('PEXPIRE', entry, life)
  end
  return false
end

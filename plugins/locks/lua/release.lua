-- Takes a ticket out, as a holder or as a waiter, and hands the lock on.
--
-- keys       the lock, the fence counter
-- arguments  the ticket; true if the lease was restored, so that its first holder has to be told
-- reply      whether the ticket held the lock

function ops.release(key, counter, ticket, restored)
  local _, holder = alone(key)
  local held = holder == ticket
  if held then
    call('DEL', key)
  elseif not holder then
    held = heldUntil(key, ticket) and true
    local place = not held and valueOf(key, LINE, ticket)
    if remove(key, ticket) > 0 then admit(key, counter, nil, true) end
    if place then
      local _, behind = lowest(key, LINE, place)
      if behind then remind(key, behind) end
    end
  end
  if held and restored then wake(ticket, 'lock:released', ticket) end
  return held
end

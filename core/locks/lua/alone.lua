-- A lock is one key, in one of two forms. While a sole exclusive holder has it alone, it is a string that expires with the
-- lease: the fence, in 16 digits, and the ticket. Otherwise it is a crowd, which crowd.lua describes.
--
-- A ticket is "<token>:<permits>:<ttl>:<owner>".

-- Gives the ticket and the whole value, if the lock has a holder alone. Unlike GET, MGET does not mind finding a crowd.
local function alone(key)
  local value = call('MGET', key)[1]
  if value then return string.sub(value, 17), value end
end

-- Until a batch releases a lock or lets a waiter in, it cannot grant one key twice, so its grants can share a fence.
local mayGrantAgain = false

-- Takes the lock, or joins its line.
--
-- keys       the lock
-- arguments  the ticket; its ttl as a string if it is exclusive, else false; the most waiters, which is 0 to try only
-- reply      the fence as a string; the milliseconds to sleep as a waiter; or false if there is no room in the line

function ops.acquire(key, ticket, exclusiveTtl, maxWaiters)
  needRoom()
  if exclusiveTtl then
    local fence = not mayGrantAgain and latestFence or nextFence()
    if call('SET', key, fence .. ticket, 'NX', 'PX', exclusiveTtl) then return fence end
  end
  return rare().join(key, ticket, maxWaiters)
end

-- Makes a lease last at least `ttl` from now. It never shortens one: another instance may be relying on it.
--
-- keys       the lock
-- arguments  the ticket, the ttl
-- reply      whether the ticket holds the lock

function ops.renew(key, ticket, ttl)
  local holder = alone(key)
  if not holder then return rare().prolong(key, ticket, ttl) end
  if holder == ticket then outlast(key, ttl) end
  return holder == ticket
end

-- A run of releases reads its locks with one MGET, and frees those that were held alone with one DEL.
local readAhead, freed

local function endRun()
  if freed and freed[1] then call('DEL', unpack(freed)) end
  readAhead, freed = nil, nil
end

function around.release(...)
  local keys, values = { ... }, call('MGET', ...)
  readAhead, freed = {}, {}
  for i = 1, #keys do readAhead[keys[i]] = values[i] end
  return endRun
end

-- Takes a ticket out, as a holder or as a waiter, and hands the lock on.
--
-- keys       the lock
-- arguments  the ticket; true if the lease may have copies, so that every instance has to be told
-- reply      whether the ticket held the lock

function ops.release(key, ticket, copied)
  mayGrantAgain = true
  local value = readAhead and readAhead[key]
  if value and not copied and string.sub(value, 17) == ticket then
    readAhead[key], freed[#freed + 1] = nil, key
    return true
  end
  endRun()

  local holder = alone(key)
  local held = holder == ticket
  if held then
    call('DEL', key)
  elseif not holder then
    held = rare().leave(key, ticket)
  end
  if held and copied then publish('lock:released', ticket) end
  return held
end

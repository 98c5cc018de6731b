-- The operations that take, renew and release a lock, and all that they do while it is uncontended.
--
-- A lock is one key, in one of two forms. While it has one exclusive holder and has had no waiter, it is a string that
-- expires with the lease: the fence in 16 digits, and then the ticket. Otherwise it is a sorted set, which
-- contended.lua describes. The operations then go on in line.lua, as `rare().join` and `rare().leave`. `rarely` in
-- core/store/redis/script.ts has that file defined on first use. alone.lua does the simplest cases by itself.
--
-- A ticket is "<token>:<permits>:<ttl>:<owner>".

-- include ../../store/redis/lua/prelude.lua
-- include ../../store/redis/lua/fences.lua
-- include ../../store/redis/lua/messages.lua

-- Gives the holder's ticket and fence if the lock is uncontended. Unlike GET, MGET does not fail on a sorted set.
local function uncontendedHolder(key)
  local value = call('MGET', key)[1]
  if value then return string.sub(value, 17), string.sub(value, 1, 16) end
end

-- What stands in for a ticket that has been revoked; see revoke.lua.
local function placeholderOf(ticket)
  return string.sub(ticket, 1, 10) .. '!' .. string.sub(ticket, 12)
end

-- Takes the lock, or joins its line.
--
-- keys       the lock
-- arguments  the ticket; its ttl as a string if it is exclusive, else false; the most waiters, which is 0 to try only;
--            the priority, unless it is 0
-- reply      the fence as a string; the milliseconds to sleep as a waiter; or false if there is no room in the line

function ops.acquire(key, ticket, exclusiveTtl, maxWaiters, priority)
  needRoom()
  return ops.acquireEvenIfFull(key, ticket, exclusiveTtl, maxWaiters, priority)
end

-- Calls with a priority go by a name of their own, which keeps them from `bulk.acquire`.
ops.acquireWithPriority = ops.acquire

function ops.acquireEvenIfFull(key, ticket, exclusiveTtl, maxWaiters, priority)
  if exclusiveTtl then
    local fence = nextFence()
    if call('SET', key, fence .. ticket, 'NX', 'PX', exclusiveTtl) then return fence end
  end
  return rare().join(key, ticket, maxWaiters, priority)
end

-- Takes the free locks at the start of a run of acquires under one fence. It stops at the first call that is not such a
-- grant, so no key gets that fence twice and no caller is overtaken. With 64 callers, as in the benchmark's `pairs`
-- row, a fence for each call takes about 7% more of Redis's time. groups.lua does what it can of the rest.
function bulk.acquire(keys, arguments)
  local results = {}
  if isFull() then return results end
  local fence = nextFence()
  for i, key in ipairs(keys) do
    local ticket, exclusiveTtl = arguments[3 * i - 2], arguments[3 * i - 1]
    local reply = exclusiveTtl and redis.pcall('SET', key, fence .. ticket, 'NX', 'PX', exclusiveTtl)
    if not (reply and reply.ok) then
      rare().joinTogether(keys, arguments, i, results)
      break
    end
    results[i] = fence
  end
  return results
end

-- Makes a lease last at least `ttl` from now. It never shortens one, since another instance may be relying on it.
--
-- keys       the lock
-- arguments  the ticket, the ttl
-- reply      whether the ticket holds the lock

function ops.renew(key, ticket, ttl)
  local holder = uncontendedHolder(key)
  if not holder then return rare().prolong(key, ticket, ttl) end
  if holder == ticket then outlast(key, ttl) end
  return holder == ticket
end

-- Takes a ticket out, as a holder or as a waiter, and hands the lock on. If it was revoked and has no copies, nobody
-- can be relying on it any more, so its placeholder goes.
--
-- keys       the lock
-- arguments  the ticket; true if the lease may have copies, so that every instance has to be told
-- reply      whether the ticket held the lock

function ops.release(key, ticket, copied)
  local holder = uncontendedHolder(key)
  local held = holder == ticket
  if held then
    call('DEL', key)
  elseif not holder then
    held = rare().leave(key, ticket)
  end
  if held and copied then publish('lock:released', ticket) end
  if not held and not copied then
    local placeholder = placeholderOf(ticket)
    if holder == placeholder then call('DEL', key) elseif not holder then rare().leave(key, placeholder) end
  end
  return held
end

-- Frees the uncontended locks of a run of releases with one MGET and one DEL, and leaves the rest to `ops.release`.
-- With 64 callers (the benchmark's `pairs` row) that gives 5% more pairs a second, for 7% less of Redis's time.
function bulk.release(keys, arguments)
  local values = call('MGET', unpack(keys))
  local results, freed, seen = {}, {}, {}
  for i, key in ipairs(keys) do
    local ticket, copied = arguments[2 * i - 1], arguments[2 * i]
    -- Only the first call for a key may be taken out of order.
    if values[i] and not seen[key] and not copied and string.sub(values[i], 17) == ticket then
      results[i] = true
      freed[#freed + 1] = key
    end
    seen[key] = true
  end
  if freed[1] then call('DEL', unpack(freed)) end
  return results
end

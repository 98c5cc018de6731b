-- The operations that only read a lock, in either of its forms.

-- include ../../store/redis/lua/prelude.lua
-- include ./uncontended.lua
-- include ./contended.lua

-- Looks up one lease.
--
-- keys       the lock
-- arguments  the ticket
-- reply      its fence and the milliseconds that it has left, or false

function ops.find(key, ticket)
  local holder, fence = uncontendedHolder(key)
  if holder then return holder == ticket and { fence, call('PTTL', key) } end
  local expiry = heldUntil(key, ticket)
  return expiry and { fenceOf(key, ticket), expiry - now }
end

-- Lists a lock's holders.
--
-- keys       the lock
-- arguments  the most holders to list, or -1 for all
-- reply      the numbers of waiters and of holders, then { ticket, fence, expiry } for each holder

function ops.inspect(key, most)
  local holder, fence = uncontendedHolder(key)
  if holder then return { 0, 1, { holder, fence, now + call('PTTL', key) } } end

  local reply = { countAbove(key, WAITER_EXPIRY, now), countAbove(key, HOLDER_EXPIRY, now) }
  local from = score(HOLDER_EXPIRY, now + 1)
  local holds = call('ZRANGEBYSCORE', key, from, HOLDER_EXPIRY.to, 'WITHSCORES', 'LIMIT', '0', most)
  -- Reading one holder takes Redis about as long as reading four kilobytes.
  noteRead(#holds * 2000)
  for i = 1, #holds, 2 do
    local ticket = string.sub(holds[i], 2)
    reply[#reply + 1] = { ticket, fenceOf(key, ticket), tonumber(holds[i + 1]) }
  end
  return reply
end

-- A quota's line is an exclusive lock, which its first waiter holds. So the lock's key exists exactly while someone
-- waits, and the lock's own rules keep the order and drop the dead.

-- include ../../store/redis/lua/prelude.lua
-- include ../../locks/lua/uncontended.lua
-- include ../../locks/lua/contended.lua
-- include ../../locks/lua/admit.lua
-- include ../../locks/lua/line.lua
-- include ./budgets.lua

-- As `take`, for a caller who may wait. If it is refused it joins the line or keeps its place, and otherwise it leaves.
--
-- arguments  the limits, and then the fields of `LineRequest` in core/locks/backend.ts, with the ttl as a string
-- reply      a verdict. For a caller who goes on waiting, its third value is a list with the lock's reply.

function ops.takeOrWait(line, key, oldKey, text, ticket, ttl, maxWaiters, joined, isLast)
  local limits = decode(text)
  if not limits then return { 'time', now } end
  local place = joined and ops.poll(line, ticket)
  local reply = decide(key, oldKey, limits, type(place) == 'string' or not place and call('EXISTS', line) == 0)
  if reply[1] == false and not isLast then
    reply[3] = { place or ops.acquire(line, ticket, ttl, maxWaiters) }
  elseif place then
    ops.release(line, ticket, false)
  end
  return reply
end

-- Has the first in line ask again, since there may be room sooner than it was told.
function ops.wakeFirst(line)
  local first = uncontendedHolder(line) or select(2, lowest(line, HOLDER_EXPIRY))
  if first then wakeWaiter(first) end
end

-- The rule by which waiters get a contended lock, and the hand-off that tells them.
--
-- Redis has no timer that could move a line when someone in it dies. So each waiter watches the expiry of the waiter
-- ahead of it, the first watches that of the holders, and each polls when the one that it watches would lapse.

-- include ../../store/redis/lua/prelude.lua
-- include ../../store/redis/lua/fences.lua
-- include ../../store/redis/lua/messages.lua
-- include ./contended.lua

-- One call drops at most this many entries of an index and lets in at most this many, since it blocks all of Redis.
local MAX_PER_CALL = 100

-- Drops the tickets that have lapsed in an index of expiries. Gives false if some may be left.
local function dropLapsed(key, index)
  local lapsed = call('ZRANGEBYSCORE', key, index.from, score(index, now), 'LIMIT', '0', MAX_PER_CALL)
  for _, member in ipairs(lapsed) do removeTicket(key, string.sub(member, 2)) end
  return #lapsed < MAX_PER_CALL
end

-- Wakes a waiter. Without a hand-off in the message, the waiter polls.
local function wakeWaiter(ticket, handOff)
  wake(ticket, 'lock:' .. string.sub(ticket, 1, 32), handOff)
end

-- Gives the expiry that a waiter has to watch.
local function blockedUntil(key, ticket)
  local _, ahead = highest(key, WAITER_PLACE, valueOf(key, WAITER_PLACE, ticket) - 1)
  return ahead and valueOf(key, WAITER_EXPIRY, ahead) or lowest(key, HOLDER_EXPIRY) or now
end

-- Call this for a waiter that has someone new to watch. A waiter polls by itself a third of its ttl after its last
-- call, so it is woken only if the watched one lapses before that.
local function wakeIfPollIsLate(key, ticket)
  local _, ttl = termsOf(ticket)
  local nextPoll = valueOf(key, WAITER_EXPIRY, ticket) - ttl * 2 / 3
  if blockedUntil(key, ticket) < nextPoll then wakeWaiter(ticket) end
end

-- Makes a waiter a holder. `caller` is the waiter whose call this is, if any, and `afterRelease` says that a release
-- has made the room.
--
-- A waiter is known to be alive if it is the caller, or if a release lets it in just after its last call. It gets its
-- whole ttl, and a hand-off with which it can start work.
--
-- Any other waiter may be dead. It is only woken to poll, and until then its hold ends when its place would have. That
-- way the delays that dead waiters cause do not add up.
local function grant(key, ticket, caller, afterRelease)
  local _, ttl = termsOf(ticket)
  local waiterExpiry = valueOf(key, WAITER_EXPIRY, ticket)
  local silentFor = now + ttl - waiterExpiry
  local alive = ticket == caller or (afterRelease and silentFor <= ttl / 10)
  local fence = nextFence()
  addHolder(key, ticket, fence, alive and now + ttl or waiterExpiry)
  call('ZREM', key, WAITER_PLACE.letter .. ticket, WAITER_EXPIRY.letter .. ticket)
  if ticket ~= caller then wakeWaiter(ticket, alive and { fence, silentFor } or nil) end
end

-- Lets in waiters from the front while the holders, counting the newcomer, are within its permits and every holder's.
-- Gives false if there is more to do than one call may. The first waiter then carries on with a poll.
local function admit(key, caller, afterRelease)
  local finished = dropLapsed(key, HOLDER_EXPIRY) and dropLapsed(key, WAITER_EXPIRY)
  local holders = countAbove(key, HOLDER_EXPIRY)
  local limit = lowest(key, HOLDER_PERMITS) or math.huge
  local admitted = 0
  local _, first = lowest(key, WAITER_PLACE)
  while first and finished do
    local permits = termsOf(first)
    limit = math.min(limit, permits)
    if holders + admitted >= limit then break end
    grant(key, first, caller, afterRelease)
    admitted = admitted + 1
    finished = admitted < MAX_PER_CALL
    _, first = lowest(key, WAITER_PLACE)
  end
  expireWithLast(key)

  if first and first ~= caller then
    if not finished then
      wakeWaiter(first)
    elseif afterRelease or admitted > 0 then
      wakeIfPollIsLate(key, first)
    end
  end
  return finished
end

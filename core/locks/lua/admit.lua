-- The rule by which waiters get a contended lock, and the hand-off that tells them.
--
-- Redis has no timer that could move a line when someone in it dies. So each waiter watches the expiry of the waiter
-- ahead of it, and the first watches that of the holders. Its instance moves the line when the watched one would lapse.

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

-- Call this for a waiter that has someone new to watch. A waiter shows a sign of life every third of its ttl, so it is
-- woken only if the watched one lapses before the next is due. The two expiries are looked up unless they are given.
local function wakeIfLapseComesFirst(key, ticket, waiterExpiry, watchedExpiry)
  local _, ttl = termsOf(ticket)
  local nextSignOfLife = (waiterExpiry or valueOf(key, WAITER_EXPIRY, ticket)) - ttl * 2 / 3
  if (watchedExpiry or blockedUntil(key, ticket)) < nextSignOfLife then wakeWaiter(ticket) end
end

-- Puts a ticket in line, behind those of its own priority or a higher one. Gives the waiter ahead of it, if there is
-- one, and the number of waiters that it has passed.
local function enqueue(key, ticket, ttl, priority)
  local start = -priority * PLACES_PER_PRIORITY
  local last, passed = start + PLACES_PER_PRIORITY - 1, 0
  local place, ahead = highest(key, WAITER_PLACE)
  if place and place > last then
    passed = countAbove(key, WAITER_PLACE, last)
    place, ahead = highest(key, WAITER_PLACE, last)
  end
  place = math.max(place or start, start) + 1
  call('ZADD', key,
    score(WAITER_PLACE, place), WAITER_PLACE.letter .. ticket,
    score(WAITER_EXPIRY, now + ttl), WAITER_EXPIRY.letter .. ticket)
  if passed > 0 then
    local _, behind = lowest(key, WAITER_PLACE, last + 1)
    wakeIfLapseComesFirst(key, behind, nil, now + ttl)
  end
  return ahead, passed
end

-- Makes a waiter a holder, and gives when its hold lapses. `caller` is the waiter whose call this is, if any, and
-- `afterRelease` says that a release has made the room.
--
-- A waiter is known to be alive if it is the caller, or if a release lets it in just after its last call. It gets its
-- whole ttl, and a hand-off with which it can start work.
--
-- Any other waiter may be dead. It is only woken to poll, and until then its hold ends when its place would have. That
-- way the delays that dead waiters cause do not add up.
local function grant(key, ticket, waiterExpiry, caller, afterRelease)
  local _, ttl = termsOf(ticket)
  local silentFor = now + ttl - waiterExpiry
  local alive = ticket == caller or (afterRelease and silentFor <= ttl / 10)
  local fence, expiry = nextFence(), alive and now + ttl or waiterExpiry
  addHolder(key, ticket, fence, expiry)
  call('ZREM', key, WAITER_PLACE.letter .. ticket, WAITER_EXPIRY.letter .. ticket)
  if ticket ~= caller then wakeWaiter(ticket, alive and { fence, silentFor } or nil) end
  return expiry
end

-- Lets in waiters from the front while the holders, counting the newcomer, are within its permits and every holder's.
-- Gives false if there is more to do than one call may. The first waiter then carries on with a poll.
--
-- A waiter that permits nobody never gets in. It waits for another feature's service, and is woken when it is first.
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
    grant(key, first, valueOf(key, WAITER_EXPIRY, first), caller, afterRelease)
    admitted = admitted + 1
    finished = admitted < MAX_PER_CALL
    _, first = lowest(key, WAITER_PLACE)
  end
  expireWithLast(key)

  if first and first ~= caller then
    if not finished or limit == 0 then
      wakeWaiter(first)
    elseif afterRelease or admitted > 0 then
      wakeIfLapseComesFirst(key, first)
    end
  end
  return finished
end

local function waiterIn(member)
  return member and string.sub(member, 1, 1) == WAITER_PLACE.letter and string.sub(member, 2)
end

-- The usual release, in which a sole holder leaves and an exclusive waiter is first. It does what `removeTicket` and
-- `admit` would, in half the commands, which saves a fifth of Redis's CPU in the benchmark's `scale` row of waiters.
-- In any other case, or if one of those concerned has lapsed, it changes nothing and gives false.
local function handToNext(key, ticket)
  -- A sole holder has the three lowest scores: its fence, its expiry and its permits. The line comes next.
  local _, holderEntry, _, firstPlace, secondPlace = unpack(call('ZRANGE', key, '0', '4'))
  local first = holderEntry == HOLDER_EXPIRY.letter .. ticket and waiterIn(firstPlace)
  if not first or termsOf(first) ~= 1 then return false end

  local second = waiterIn(secondPlace)
  local scores = call('ZMSCORE', key,
    holderEntry, WAITER_EXPIRY.letter .. first, WAITER_EXPIRY.letter .. (second or first))
  local holderExpiry = scores[1] - HOLDER_EXPIRY.base
  local firstExpiry, secondExpiry = scores[2] - WAITER_EXPIRY.base, scores[3] - WAITER_EXPIRY.base
  if math.min(holderExpiry, firstExpiry, secondExpiry) <= now then return false end

  removeTicket(key, ticket)
  local expiry = grant(key, first, firstExpiry, nil, true)
  if second then wakeIfLapseComesFirst(key, second, secondExpiry, expiry) end
  expireWithLast(key, expiry)
  return true
end

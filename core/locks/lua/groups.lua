-- The operations by which an instance acts for many of its waiters in one call. Each takes few enough tickets to be
-- unpacked into one command.

-- include ../../store/redis/lua/prelude.lua
-- include ../../store/redis/lua/messages.lua
-- include ./uncontended.lua
-- include ./contended.lua
-- include ./admit.lua

local function membersOf(index, tickets)
  local members = {}
  for i = 1, #tickets do members[i] = index.letter .. tickets[i] end
  return members
end

-- Does what `ops.join` would for several exclusive callers who find room behind a live waiter, and pass nobody. In any
-- other case it changes nothing. `calls` are their places in `arguments` and `results`.
local function joinBehindLast(key, calls, arguments, results)
  if uncontendedHolder(key) then return end
  local place, ahead = highest(key, WAITER_PLACE)
  local blocked = ahead and valueOf(key, WAITER_EXPIRY, ahead) or now
  if blocked <= now or place >= PLACES_PER_PRIORITY then return end
  place = math.max(place, 0)
  local waiting = countAbove(key, WAITER_EXPIRY, now) + #calls

  local entries, sleeps, longestTtl = {}, {}, 0
  for n, i in ipairs(calls) do
    local ticket, ttl, maxWaiters = arguments[3 * i - 2], tonumber(arguments[3 * i - 1]), arguments[3 * i]
    if not ttl or waiting > maxWaiters then return end
    entries[4 * n - 3], entries[4 * n - 2] = score(WAITER_PLACE, place + n), WAITER_PLACE.letter .. ticket
    entries[4 * n - 1], entries[4 * n] = score(WAITER_EXPIRY, now + ttl), WAITER_EXPIRY.letter .. ticket
    sleeps[n], blocked, longestTtl = blocked - now, now + ttl, math.max(longestTtl, ttl)
  end
  call('ZADD', key, unpack(entries))
  outlast(key, longestTtl)
  for n, i in ipairs(calls) do results[i] = sleeps[n] end
end

-- For `bulk.acquire`: lets those of its calls, from `from` on, that have the same key join with the same commands.
function ops.joinTogether(keys, arguments, from, results)
  local callsOf = {}
  for i = from, #keys do
    local calls = callsOf[keys[i]] or {}
    callsOf[keys[i]], calls[#calls + 1] = calls, i
  end
  for key, calls in pairs(callsOf) do
    -- An error, as from a key of another type, comes again when the calls run one by one, and then fails only those.
    if calls[2] then pcall(joinBehindLast, key, calls, arguments, results) end
  end
end

-- Gives the waiters a new expiry, and gives those of the tickets that are not in line.
local function prolongWaiters(key, tickets, ttl)
  local expiry, letter, entries = score(WAITER_EXPIRY, now + ttl), WAITER_EXPIRY.letter, {}
  for i = 1, #tickets do
    entries[2 * i - 1] = expiry
    entries[2 * i] = letter .. tickets[i]
  end
  local changed = call('ZADD', key, 'XX', 'CH', unpack(entries))
  if changed > 0 then outlast(key, ttl) end

  local absent = {}
  if changed == #tickets then return absent end
  for i, found in ipairs(call('ZMSCORE', key, unpack(membersOf(WAITER_EXPIRY, tickets)))) do
    if not found then absent[#absent + 1] = tickets[i] end
  end
  return absent
end

-- Gives the milliseconds until the first lapse that a waiter of the calling instance may have to watch, or false if
-- nobody waits. To find the one ahead of each would cost as much as their polls, so this takes the earliest in line.
local function timeToWatch(key)
  local _, first = lowest(key, WAITER_PLACE)
  if not first then return false end
  local lapse = lowest(key, WAITER_EXPIRY)
  if string.sub(first, 1, #sender) == sender then lapse = math.min(lapse, lowest(key, HOLDER_EXPIRY) or lapse) end
  return math.max(0, lapse - now)
end

-- Moves the line, and keeps the places of waiters.
--
-- keys       the lock
-- arguments  the tickets, which may be none; their ttl
-- reply      the milliseconds until the line should be moved again, or false; then the tickets that are not in line

function ops.keepPlaces(key, tickets, ttl)
  if uncontendedHolder(key) then return { false, unpack(tickets) } end
  local finished = admit(key)
  local absent = tickets[1] and prolongWaiters(key, tickets, ttl) or {}
  return { not finished and 0 or timeToWatch(key), unpack(absent) }
end

-- Whether some waiter could lapse before the next sign of life of another. That sign is due within a third of the time
-- that the other has left. If all waiters are alive and have the same ttl, none can.
local function mayLapseUnwatched(key)
  local earliest = lowest(key, WAITER_EXPIRY)
  return earliest and earliest - now < (highest(key, WAITER_EXPIRY) - now) / 3
end

-- Call this once the waiters at `places` have left, since those behind them have someone new to watch.
local function wakeThoseBehind(key, places)
  table.sort(places)
  local reached = -math.huge
  for _, place in ipairs(places) do
    if place > reached then
      local placeBehind, behind = lowest(key, WAITER_PLACE, place)
      if not behind then return end
      wakeIfLapseComesFirst(key, behind)
      reached = placeBehind
    end
  end
end

-- Takes out the tickets of callers who gave up, as waiters or as holders, and then moves the line.
--
-- keys       the lock
-- arguments  the tickets
-- reply      true

function ops.withdraw(key, tickets)
  local holder = uncontendedHolder(key)
  if holder then
    for _, ticket in ipairs(tickets) do
      if ticket == holder then call('DEL', key) end
    end
    return true
  end

  local placeMembers, places = membersOf(WAITER_PLACE, tickets), {}
  for i, found in ipairs(call('ZMSCORE', key, unpack(placeMembers))) do
    if found then places[#places + 1] = found - WAITER_PLACE.base else removeTicket(key, tickets[i]) end
  end
  call('ZREM', key, unpack(placeMembers))
  call('ZREM', key, unpack(membersOf(WAITER_EXPIRY, tickets)))
  admit(key, nil, true)
  if mayLapseUnwatched(key) then wakeThoseBehind(key, places) end
  return true
end

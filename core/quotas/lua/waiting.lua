-- A quota's two lines, which `QuotaBackend` in backend.ts describes. lines.ts has the same for the memory store.
--
-- Each line is a lock that nobody ever holds. So its key exists exactly while someone waits, and the lock's own rules
-- keep the order and drop the dead.

-- include ../../store/redis/lua/prelude.lua
-- include ../../locks/lua/contended.lua
-- include ../../locks/lua/admit.lua
-- include ../../locks/lua/line.lua
-- include ./algorithms.lua
-- include ./budgets.lua
-- include ./migration.lua

local function priorityAt(place)
  return -floor(place / PLACES_PER_PRIORITY)
end

-- Gives the first live waiter of a line, and its priority.
local function firstIn(line)
  local found = redis.pcall('ZRANGE', line, '0', '0')
  if not found.err and not found[1] then return end
  if not waiterIn(found[1]) then migrateLine(line) end
  dropLapsed(line, WAITER_EXPIRY)
  local place, first = lowest(line, WAITER_PLACE)
  return first, first and priorityAt(place)
end

-- Gives the two parts of the `Need` in a ticket. A ticket of version 1 has none.
local function needOf(ticket)
  local text = string.match(ticket, '^[^:]+:%d+:%d+:(.+)$')
  if not text then return 0, {} end
  return unpack(cjson.decode(text))
end

local function waitsUnderLowerLimit(ticket, limits)
  local _, capacities = needOf(ticket)
  for _, limit in ipairs(limits) do
    local budget = limit[ALGORITHM] == 'calendar' and string.gsub(limit[BUDGET], '@%d+', '@', 1) or limit[BUDGET]
    if (capacities[budget] or math.huge) < limit[CAPACITY] then return true end
  end
end

-- Says whether no waiter holds up a use. `ticket` is that of the use, if it has one. The waiters in front whose limit
-- the use has raised are taken out of the line. They are woken, and then go on standby.
function ops.mayPass(line, limits, priority, ticket)
  for _ = 1, MAX_PER_CALL do
    local first, firstPriority = firstIn(line)
    if not first or first == ticket or firstPriority < priority then return true end
    if not waitsUnderLowerLimit(first, limits) then return false end
    ops.leave(line, first)
    wakeWaiter(first)
  end
  return true
end

-- Has the first in a line ask again, since there may be room sooner than it was told.
function ops.wakeFirst(line)
  local first = firstIn(line)
  if first then wakeWaiter(first) end
end

-- Wakes the first in line, or else `spare` if that waiter on standby has a higher priority.
local function offerTo(line, standby, spare)
  local first, priority = firstIn(line)
  if spare and (not first or priorityAt(valueOf(standby, WAITER_PLACE, spare)) > priority) then first = spare end
  if first then wakeWaiter(first) end
end

-- Wakes the waiter who has the best right to room that has been given back.
function ops.offerRoom(line, standby)
  offerTo(line, standby, (firstIn(standby)))
end

-- A waiter on standby was offered room, and has found too little. That may be enough for a smaller need.
local function passRoomOn(line, standby, ticket)
  local size = needOf(ticket)
  local members = call('ZRANGEBYSCORE', standby, WAITER_PLACE.from, WAITER_PLACE.to, 'LIMIT', '0', MAX_PER_CALL)
  for _, member in ipairs(members) do
    if needOf(waiterIn(member)) < size then return offerTo(line, standby, waiterIn(member)) end
  end
  ops.wakeFirst(line)
end

local function belongsOnStandby(windows, limits, timeLeft)
  for _, limit in ipairs(limits) do
    local window, capacity = windows[limit[BUDGET]], limit[CAPACITY]
    if window and limit[COST] > capacity - window[USED] then
      local roomAt = algorithms[limit[ALGORITHM]].fallsTo(window, limit[TIMING], capacity - limit[COST])
      if roomAt - now > timeLeft or capacity < (window[BURST] or window[LIMIT]) then return true end
    end
  end
end

-- Takes a ticket out of a line, and says whether it was there.
local function leave(line, ticket)
  if not firstIn(line) or not valueOf(line, WAITER_PLACE, ticket) then return false end
  ops.leave(line, ticket)
  return true
end

-- Keeps a ticket's place in a line, or else has it join. Gives false if the line is full.
local function stay(line, ticket, priority, maxWaiters)
  local _, ttl = termsOf(ticket)
  if firstIn(line) and valueOf(line, WAITER_PLACE, ticket) then
    call('ZADD', line, score(WAITER_EXPIRY, now + ttl), WAITER_EXPIRY.letter .. ticket)
  else
    local _, passed = enqueue(line, ticket, ttl, priority)
    if countAbove(line, WAITER_EXPIRY, now) - passed - 1 > maxWaiters then
      removeTicket(line, ticket)
      return false
    end
  end
  outlast(line, ttl)
  return true
end

-- As `take`, for a caller who may wait. If it is refused it joins a line or keeps its place, and otherwise it leaves.
--
-- arguments  those of `take`, and then the fields of `LineRequest` in core/locks/backend.ts but for the ttl
-- reply      a verdict. For a caller who goes on waiting, its remarks have the `place`.

function ops.takeOrWait(line, key, oldKey, standby, text, priority, blockFor, ...)
  local ticket, maxWaiters, joined, timeLeft, woken = ...
  local limits = decode(text)
  if not limits then return { 'time', now } end
  local mayGo = ops.mayPass(line, limits, priority, ticket)
  local reply, windows = decide(line, key, oldKey, limits, mayGo, timeLeft == 0 and blockFor, joined)
  if reply[1] ~= false or timeLeft == 0 then
    if joined and (leave(standby, ticket) or leave(line, ticket) and not firstIn(line)) then
      ops.offerRoom(line, standby)
    end
    return reply
  end

  local onStandby = belongsOnStandby(windows, limits, timeLeft)
  if joined then leave(onStandby and line or standby, ticket) else needRoom() end
  local place = 'ready'
  if not stay(onStandby and standby or line, ticket, priority, maxWaiters) then
    place = 'absent'
  elseif onStandby then
    if woken then passRoomOn(line, standby, ticket) end
  elseif select(2, lowest(line, WAITER_PLACE)) ~= ticket then
    place = blockedUntil(line, ticket) - now
  end
  reply[3] = reply[3] or {}
  reply[3].place = place
  return reply
end

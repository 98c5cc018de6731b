-- What is stored of a title and its units. memory/titles.ts has the same.
--
-- a title  `listed`: 'on' if the options give it units, or 'off' once they have taken them away; `configured`, if
--          `configure` does; `capacity`, by `configure`; `paused`: the reason, or ''; `inService`, `withUnits`:
--          how many units are not paused, and how many are taken; `origin`: 'retired', or 'options' for a configured
--          title that the options have named; `revision`, which keeps no record alive by itself
-- a unit   `title`, unless it has been removed; `wantedBy`: another title that lists it; `paused`; `failures` in a row;
--          `takenBy`: the title whose seat has it; `freeSince`: a fence; `stuck`: the name of a cleanup that gave up
--
-- Either has `pausedBy` if an operator is known to have paused it.
--
-- After a repair, a title has `checkedAt` and a unit has `takenAfter`. Each is the time of the loss that it has seen.
--
-- Both are MessagePack. A field that is unset or 0 is left out, and so is a record with nothing to remember. A title's
-- two lists are JSON under `l` and `c`, apart from its record, which every turn reads and writes.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ./format.lua

local function setFields(record, fields)
  for field, value in pairs(fields) do record[field] = value ~= 0 and value or nil end
end

local function updateTitle(queue, title, fields)
  queue.state.plain = nil
  local keys, settings = queue.keys, settingsOf(queue, title)
  setFields(settings, fields)
  local revision = settings.revision
  settings.revision = nil
  if next(settings) then
    settings.revision = revision
    call('HSET', keys.records, 't' .. title, cmsgpack.pack(settings))
    call('ZADD', keys.lines, '0', title .. END .. MARK)
  else
    call('HDEL', keys.records, 't' .. title)
    call('ZREM', keys.lines, title .. END .. MARK)
  end
end

local function unitsOf(queue, title)
  local settings = settingsOf(queue, title)
  if not hasUnits(settings) then return {} end
  return cjson.decode(call('HGET', queue.keys.records, (settings.configured and 'c' or 'l') .. title))
end

-- Gives an empty record for a unit that is not known.
local function findUnit(queue, name)
  local stored = call('HGET', queue.keys.records, 'u' .. name)
  return stored and cmsgpack.unpack(stored) or {}
end

local function countUnit(queue, name, unit, sign)
  local function count(title, field)
    updateTitle(queue, title, { [field] = (settingsOf(queue, title)[field] or 0) + sign })
  end
  if unit.takenBy then count(unit.takenBy, 'withUnits') end
  if not unit.title or unit.paused then return end
  count(unit.title, 'inService')
  if unit.takenBy then return end
  local entry = unit.title .. END .. FREE_UNITS .. toBytes(unit.freeSince) .. name
  if sign > 0 then call('ZADD', queue.keys.lines, '0', entry) else call('ZREM', queue.keys.lines, entry) end
end

-- Changes a unit and gives its record. Every change must go through here.
local function updateUnit(queue, name, fields)
  local unit = findUnit(queue, name)
  countUnit(queue, name, unit, -1)
  setFields(unit, fields)
  countUnit(queue, name, unit, 1)
  if unit.title or unit.takenBy or unit.paused then
    call('HSET', queue.keys.records, 'u' .. name, cmsgpack.pack(unit))
  else
    call('HDEL', queue.keys.records, 'u' .. name)
  end
  return unit
end

local function isRetired(queue, title)
  return settingsOf(queue, title).origin == 'retired'
end

-- Gives the `TitleStanding` of backend.ts.
local function standingOf(queue, title)
  local settings = settingsOf(queue, title)
  if settings.origin == 'retired' then
    return countEntries(queue.keys, title, SEATS, LAST) > 0 and 'retiring' or 'retired'
  end
  if settings.listed or settings.origin then return nil end
  return (settings.configured or settings.capacity) and 'configured'
end

-- Whether those who wait for the title would wait for ever.
local function isUnservable(queue, title)
  local settings = settingsOf(queue, title)
  return settings.origin == 'retired' and hasUnits(settings) and not settings.inService
end

-- After a loss, nothing may say which titles there are. So a title's units are checked when it first lacks one.
local function hasFreeUnit(queue, title)
  if countEntries(queue.keys, title, FREE_UNITS, STUCK_CLEANUPS) > 0 then return true end
  if (settingsOf(queue, title).checkedAt or 0) >= (queue.state.damagedAt or 0) then return false end
  rare().checkUnits(queue, title)
  updateTitle(queue, title, { checkedAt = queue.state.damagedAt })
  return hasFreeUnit(queue, title)
end

-- A seat that was given before the title had units is using one of them, and nobody knows which. So no unit is handed
-- out until it has gone.
local function hasRoom(queue, turn)
  local keys, title = queue.keys, turn.title
  local settings = settingsOf(queue, title)
  if settings.paused then return false end
  local capacity = settings.capacity or not hasUnits(settings) and turn.capacity
  if capacity and countEntries(keys, title, SEATS, WAITERS) >= capacity then return false end
  if not hasUnits(settings) then return true end
  local withoutUnits = countEntries(keys, title, STUCK_CLEANUPS, WAITERS) - (settings.withUnits or 0)
  return withoutUnits <= 0 and hasFreeUnit(queue, title)
end

-- Gives the unit that has been free longest, if the title has units.
local function takeUnit(queue, title)
  if not hasUnits(settingsOf(queue, title)) then return nil end
  local name = readEntry(title, firstEntries(queue.keys, title, FREE_UNITS, STUCK_CLEANUPS, '1')[1])
  updateUnit(queue, name, { takenBy = title, takenAfter = queue.state.turnsLostAt })
  return name
end

-- Gives the title that the unit belongs to now.
local function freeUnit(queue, name)
  return updateUnit(queue, name, { takenBy = false, freeSince = tonumber(nextFence()) }).title
end

-- Whether a ready turn would be given the seat that it has, were it admitted now.
local function mayKeepSeat(queue, turn)
  local settings = settingsOf(queue, turn.title)
  if settings.paused then return false end
  if not turn.unit then return not hasUnits(settings) end
  local unit = findUnit(queue, turn.unit)
  return unit.title == turn.title and not unit.paused
end

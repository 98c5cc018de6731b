-- What operators set: pauses, capacities and units. memory/settings.ts has the same.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ./format.lua
-- include ./moves.lua
-- include ./notes.lua
-- include ./edit.lua
-- include ./revisions.lua
-- include ./titles.lua

-- A review looks at this many ready turns. `start` finds the barred turns that lie beyond them.
local REVIEW_LIMIT = 128

-- Brings a title's seats in line with its settings.
local function review(queue, title)
  local keys = queue.keys
  noteTitle(queue, title)
  for _, entry in ipairs(firstEntries(keys, title, ADMITTED, WAITERS, REVIEW_LIMIT)) do
    unseatIfBarred(queue, find(keys, title, (readEntry(title, entry))))
  end
  advance(queue, title)
end

local function setOf(list)
  local set = {}
  for _, item in ipairs(list) do set[item] = true end
  return set
end

-- Whether a title may take a unit from another. A retired title takes none and keeps none. Any other title keeps what
-- `configure` gave it.
local function mayTake(queue, title, from)
  return not isRetired(queue, title) and (isRetired(queue, from) or not settingsOf(queue, from).configured)
end

-- Brings a title's units in line with its lists, which had given it `before`. It takes a unit from another title if it
-- may. A unit that it gives up goes back to a title that still lists it.
local function matchUnits(queue, title, before)
  local after, others, listsOf = unitsOf(queue, title), {}, {}
  local function listOf(other)
    if not listsOf[other] then listsOf[other], others[#others + 1] = setOf(unitsOf(queue, other)), other end
    return listsOf[other]
  end
  listOf(title)
  for _, name in ipairs(after) do
    local other = findUnit(queue, name).title
    if other and other ~= title and not mayTake(queue, title, other) then
      updateUnit(queue, name, { wantedBy = title })
    elseif other ~= title then
      if other and not listsOf[other] then revise(queue, other) end
      if other then listOf(other) end
      updateUnit(queue, name, { title = title, wantedBy = other or false, freeSince = tonumber(nextFence()) })
    end
  end
  for _, name in ipairs(before) do
    local unit = not listOf(title)[name] and findUnit(queue, name)
    if unit and unit.title == title then
      local heir = unit.wantedBy and listOf(unit.wantedBy)[name] and unit.wantedBy
      if heir then revise(queue, heir) end
      updateUnit(queue, name, { title = heir or false, wantedBy = false })
    end
  end
  for _, changed in ipairs(others) do review(queue, changed) end
end

-- `field` is 'l' or 'c', and `list` is false to delete it. `fields` are for the title's record.
local function setList(queue, title, field, list, fields)
  local before, records = unitsOf(queue, title), queue.keys.records
  if list then call('HSET', records, field .. title, list) else call('HDEL', records, field .. title) end
  fields.checkedAt = false
  updateTitle(queue, title, fields)
  matchUnits(queue, title, before)
end

-- `list` is JSON, or '' for no units. A title that had some remembers that, so an instance with older options does not
-- take it for a loss of data.
local function setListed(queue, title, list)
  local listed = list ~= '' and 'on' or settingsOf(queue, title).listed and 'off' or false
  -- Units are first stored when a title is first used, which is no change for whoever has looked at it.
  local changes = settingsOf(queue, title).listed and list ~= (call('HGET', queue.keys.records, 'l' .. title) or '')
  setList(queue, title, 'l', list ~= '' and list, { listed = listed })
  if changes then revise(queue, title) end
end

-- Gives a `UnitConflict` for the first unit of the JSON `list` that another title has.
local function conflictOf(queue, title, list)
  for _, name in ipairs(cjson.decode(list)) do
    local other = findUnit(queue, name).title
    if other and other ~= title and not isRetired(queue, other) then
      return { refused = 'unit', unit = name, titleId = other }
    end
  end
end

local function wouldChange(queue, title, list, replace)
  if not settingsOf(queue, title).listed then return list ~= '' end
  return replace and list ~= (call('HGET', queue.keys.records, 'l' .. title) or '')
end

-- Stores the units that come with a request. A request must not take a unit from another title unless the instance has
-- made sure.
function ops.listUnits(queue, title, list, replace)
  if not wouldChange(queue, title, list, replace) then return end
  local conflict = list ~= '' and conflictOf(queue, title, list)
  if conflict then return conflict end
  setListed(queue, title, list)
end

ops.setUnits = edit(function(queue, lists, replace)
  for _, entry in ipairs(lists) do
    local title, list = unpack(entry)
    if replace or wouldChange(queue, title, list) then setListed(queue, title, list) end
  end
end)

-- backend.ts describes these under `TitleUpdate`.
local updates = {}

function updates.name(queue, title)
  local settings = settingsOf(queue, title)
  if not standingOf(queue, title) then return end
  updateTitle(queue, title, { origin = (settings.configured or settings.capacity) and 'options' or false })
  matchUnits(queue, title, {})
end

function updates.retire(queue, title)
  if not next(settingsOf(queue, title)) or standingOf(queue, title) then return end
  updateTitle(queue, title, { origin = 'retired' })
  revise(queue, title)
  local asked = {}
  for _, name in ipairs(unitsOf(queue, title)) do
    local unit = findUnit(queue, name)
    local heir = unit.title == title and unit.wantedBy
    if heir and not asked[heir] then
      asked[heir] = true
      matchUnits(queue, heir, {})
    end
  end
  review(queue, title)
end

function updates.unlist(queue, title)
  if not settingsOf(queue, title).listed then return end
  setList(queue, title, 'l', false, { listed = false })
  revise(queue, title)
end

function updates.forget(queue, title)
  if not isRetired(queue, title) then return end
  local before = unitsOf(queue, title)
  call('HDEL', queue.keys.records, 'l' .. title, 'c' .. title)
  updateTitle(queue, title, { origin = false, listed = false, configured = false, capacity = false, checkedAt = false })
  matchUnits(queue, title, before)
end

ops.updateTitles = edit(function(queue, list)
  for _, entry in ipairs(list) do updates[entry[2]](queue, entry[1]) end
end)

-- With neither `capacity` nor `list`, this takes back both settings.
ops.configure = edit(function(queue, title, capacity, list, named, ifRevision, by)
  if ifRevision and ifRevision ~= revisionOf(queue, title) then return 'changed' end
  local conflict = list and conflictOf(queue, title, list)
  if conflict then return conflict end
  local sets = capacity or list
  if sets and not named and standingOf(queue, title) == 'retired' then updates.forget(queue, title) end
  if not isRetired(queue, title) and (named or not sets) then
    updateTitle(queue, title, { origin = sets and 'options' })
  end
  if list then
    setList(queue, title, 'c', list, { configured = true, capacity = capacity or nil })
  elseif not capacity then
    setList(queue, title, 'c', false, { configured = false, capacity = false })
  else
    updateTitle(queue, title, { capacity = capacity })
    review(queue, title)
  end
  local units = list and #cjson.decode(list) or nil
  local type = sets and 'configured' or 'reset'
  revise(queue, title, { type = type, capacity = capacity or nil, units = units, by = by or nil })
end)

local function setUnitPaused(queue, title, name, reason, ifRevision, by)
  local unit = findUnit(queue, name)
  local home = unit.title or unit.takenBy
  if ifRevision and ifRevision ~= revisionOf(queue, title or home) then return 'changed' end
  if not next(unit) or (not home and reason) then return 'unknown-unit' end
  if title and home and title ~= home then return 'unknown-unit' end
  if not reason then
    if unit.stuck then makeDirty(queue, findByName(queue.keys, unit.stuck)) end
    updateUnit(queue, name, { failures = false, stuck = false })
  end
  ops.storePause(queue, home, name, reason, by)
  if home then review(queue, home) end
end

local function setTitlePaused(queue, title, reason, by)
  local most = (settingsOf(queue, title).withUnits or 0) + REVIEW_LIMIT
  local stuck = reason and {} or firstEntries(queue.keys, title, STUCK_CLEANUPS, SEATS, most)
  for _, entry in ipairs(stuck) do
    local cleanup = find(queue.keys, title, (readEntry(title, entry)))
    if not cleanup.unit then makeDirty(queue, cleanup) end
  end
  if #stuck == most then return 'again' end
  ops.storePause(queue, title, false, reason, by)
  review(queue, title)
end

local function setQueuePaused(queue, reason, by)
  local state = queue.state
  if (reason and true or nil) ~= state.paused then queue.news.movedAll = true end
  ops.storePause(queue, false, false, reason, by)
  if not reason then state.failures = 0 end
  advanceStalled(queue)
end

-- The result is 'again' if there are more cleanups to resume than one call may.
ops.setPaused = edit(function(queue, title, unit, reason, ifRevision, by)
  if unit then return setUnitPaused(queue, title, unit, reason, ifRevision, by) end
  if ifRevision and ifRevision ~= revisionOf(queue, title) then return 'changed' end
  if title then return setTitlePaused(queue, title, reason, by) end
  setQueuePaused(queue, reason, by)
end)

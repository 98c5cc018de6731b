-- What operators see.
-- include ../../../store/redis/lua/prelude.lua
-- include ./format.lua
-- include ./notes.lua
-- include ./snapshot.lua
-- include ./stages.lua
-- include ./edit.lua
-- include ./revisions.lua
-- include ./titles.lua

-- A page ends when it has this many titles, seats and units together.
local PAGE_SIZE = 200
-- A page of `waitingTitles` ends when its lists of units have this many bytes.
local PAGE_BYTES = 65536

local function listUnit(queue, summary, name, stage)
  local unit = findUnit(queue, name)
  local removed = unit.title ~= summary.titleId
  -- A unit that has left is shown only for as long as one of the title's seats is using it.
  if removed and (not stage or stage == 'stuck') then return end
  stage = stage or unit.stuck and 'stuck' or unit.takenBy and 'elsewhere' or nil
  summary.units = append(summary.units, {
    unit = name, stage = stage, paused = unit.paused, pausedBy = unit.pausedBy, removed = removed or nil
  })
end

-- Whether a cleanup has given up on a unit that has left the title since.
local function isAbandoned(queue, cleanup)
  return cleanup.stage == STUCK and cleanup.unit and findUnit(queue, cleanup.unit).title ~= cleanup.title
end

local function listSeat(queue, summary, turn)
  if turn.stage == PREPARING then
    summary.preparing = append(summary.preparing, turn.who)
  elseif turn.stage == GRANTED and turn.deadline > now then
    local holder = { who = turn.who, unit = turn.unit, fence = digits(turn.fence), expiresAt = turn.deadline }
    summary.holders = append(summary.holders, holder)
  elseif STAGES[turn.stage].isCleanup and not isAbandoned(queue, turn) then
    summary.cleanups = (summary.cleanups or 0) + 1
  end
  if turn.unit then listUnit(queue, summary, turn.unit, STAGES[turn.stage].name) end
end

-- A place in a title's entries is binary, and so travels as a list of its bytes.
local function packPlace(title, entry) return { string.byte(entry, #title + 2, -1) } end
local function unpackPlace(title, bytes) return title .. END .. string.char(unpack(bytes)) end

-- Adds as much of a title to the page as fits: first its seats, and then its units. `within` says where an earlier
-- page has left off. Gives the `ListPlace` of the next page, or nothing if the title is complete.
local function addTitle(queue, page, title, within)
  local keys, settings = queue.keys, settingsOf(queue, title)
  local summary = {
    titleId = title, waiting = countEntries(keys, title, ADMITTED, LAST), paused = settings.paused,
    capacity = capacityOf(settings), standing = standingOf(queue, title), revision = revisionOf(queue, title)
  }
  summary.pausedBy = settings.pausedBy
  if settings.capacity or settings.configured then
    summary.configured = { capacity = settings.capacity, units = settings.configured }
  end
  page.titles, page.room = append(page.titles, summary), page.room - 1
  local firstUnit = type(within) == 'number' and within
  if not firstUnit then
    local first, last = sections(title, STUCK_CLEANUPS, WAITERS)
    local most = math.max(1, page.room)
    if within then first = '(' .. unpackPlace(title, within) end
    local entries = call('ZRANGEBYLEX', keys.lines, first, last, 'LIMIT', '0', most)
    for _, entry in ipairs(entries) do listSeat(queue, summary, find(keys, title, (readEntry(title, entry)))) end
    page.room = page.room - #entries
    if #entries == most then return { title, packPlace(title, entries[most]) } end
  end
  local units = unitsOf(queue, title)
  for i = firstUnit or 1, #units do
    if page.room <= 0 then return { title, i } end
    listUnit(queue, summary, units[i])
    page.room = page.room - 1
  end
end

local function titleAfter(queue, title)
  local from = title and '(' .. title .. END .. END or '-'
  local entry = call('ZRANGEBYLEX', queue.keys.lines, from, '+', 'LIMIT', '0', '1')[1]
  return entry and string.match(entry, '^[^\255]+')
end

local function pauseOf(queue)
  local state = queue.state
  return {
    revision = revisionOf(queue), paused = state.paused or false, pauseReason = state.pauseReason,
    pausedBy = state.pausedBy
  }
end

ops.queuePause = edit(pauseOf)

-- Gives a `ListPage` of listing.ts. `from` is false or the `next` of an earlier page. `alone` asks for only its title.
ops.list = edit(function(queue, from, alone)
  local page = pauseOf(queue)
  page.now, page.room = now, PAGE_SIZE
  local title, within = from and from[1] or titleAfter(queue), from and from[2]
  while title do
    page.next = page.room <= 0 and { title, false } or addTitle(queue, page, title, within)
    if page.next or alone then break end
    title, within = titleAfter(queue, title), false
  end
  page.room = nil
  if not (page.next or alone) and lastRevisions(queue)[1] then page.lastRevisions = lastRevisions(queue) end
  return page
end)

ops.waitingTitles = edit(function(queue, after)
  local page, bytes = {}, 0
  for _ = 1, PAGE_SIZE do
    after = titleAfter(queue, after)
    if not after then return page end
    if countEntries(queue.keys, after, ADMITTED, LAST) > 0 then
      local list = call('HGET', queue.keys.records, 'l' .. after) or ''
      page.lists, bytes = append(page.lists, { after, list }), bytes + #list
    end
    if bytes >= PAGE_BYTES then break end
  end
  page.last = after
  return page
end)

-- This goes by rank, since a LIMIT would walk through the offset.
ops.line = edit(function(queue, title, offset, limit)
  local keys = queue.keys
  local count = math.min(limit, countEntries(keys, title, ADMITTED, LAST) - offset)
  if count <= 0 then return end
  local first = call('ZLEXCOUNT', keys.lines, '-', '(' .. title .. END .. ADMITTED) + offset
  local places = {}
  for i, entry in ipairs(call('ZRANGE', keys.lines, first, first + count - 1)) do
    local who, serial = readEntry(title, entry)
    local priority = not queue.state.plain and find(keys, title, who).priority or nil
    places[i] = { who = who, priority = priority, requestedAt = timeOf(serial) }
  end
  return places
end)

local TURNS_SHOWN = 100

local function userTurnOf(keys, turn)
  local shown = { titleId = turn.title, who = turn.who, unit = turn.unit }
  if turn.stage == GRANTED then
    shown.fence = digits(turn.fence)
  else
    shown.position, shown.requestedAt = positionOf(keys, turn), timeOf(turn.serial)
  end
  return shown
end

ops.turnOf = edit(function(queue, title, who)
  local turn = find(queue.keys, title, who)
  return turn and userTurnOf(queue.keys, turn) or (recall(queue.keys, nameOf(title, who)))
end)

ops.turnsOf = edit(function(queue, user, offset)
  local keys, turns, total = queue.keys, nil, 0
  for _, start in ipairs({ user .. END, ' ' .. #user .. ':' .. user }) do
    local from, to, room = '[' .. start, '(' .. start .. END, TURNS_SHOWN - #(turns or {})
    for _, record in ipairs(call('ZRANGEBYLEX', keys.turns, from, to, 'LIMIT', math.max(0, offset - total), room)) do
      turns = append(turns, userTurnOf(keys, findByName(keys, record)))
    end
    total = total + call('ZLEXCOUNT', keys.turns, from, to)
  end
  return { turns = turns, total = total }
end)

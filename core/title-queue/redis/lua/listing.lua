-- What operators see.
-- include ../../../store/redis/lua/prelude.lua
-- include ./format.lua
-- include ./notes.lua
-- include ./stages.lua
-- include ./edit.lua
-- include ./titles.lua

-- A page ends with the title that brings it to this many titles and units.
local PAGE_SIZE = 100

local function listUnit(queue, summary, name, stage)
  local unit = findUnit(queue, name)
  local removed = unit.title ~= summary.titleId
  -- A unit that has left is shown only for as long as one of the title's seats is using it.
  if removed and (not stage or stage == 'stuck') then return end
  stage = stage or unit.stuck and 'stuck' or unit.takenBy and 'elsewhere' or nil
  summary.units = append(summary.units, { unit = name, stage = stage, paused = unit.paused, removed = removed or nil })
end

-- Whether a cleanup has given up on a unit that has left the title since.
local function isAbandoned(queue, cleanup)
  return cleanup.stage == STUCK and cleanup.unit and findUnit(queue, cleanup.unit).title ~= cleanup.title
end

local function summaryOf(queue, title)
  local keys, settings, taken = queue.keys, settingsOf(queue, title), {}
  local summary = {
    titleId = title, waiting = countEntries(keys, title, ADMITTED, LAST), paused = settings.paused,
    capacity = capacityOf(settings), standing = standingOf(queue, title)
  }
  for _, entry in ipairs(call('ZRANGEBYLEX', keys.lines, sections(title, STUCK_CLEANUPS, WAITERS))) do
    local turn = find(keys, title, (readEntry(title, entry)))
    if turn.stage == PREPARING then
      summary.preparing = append(summary.preparing, turn.who)
    elseif turn.stage == GRANTED and turn.deadline > now then
      local holder = { who = turn.who, unit = turn.unit, fence = digits(turn.fence), expiresAt = turn.deadline }
      summary.holders = append(summary.holders, holder)
    elseif STAGES[turn.stage].isCleanup and not isAbandoned(queue, turn) then
      summary.cleanups = (summary.cleanups or 0) + 1
    end
    if turn.unit then
      taken[turn.unit] = true
      listUnit(queue, summary, turn.unit, STAGES[turn.stage].name)
    end
  end
  for _, name in ipairs(unitsOf(queue, title)) do
    if not taken[name] then listUnit(queue, summary, name) end
  end
  return summary
end

-- Gives one page of the titles that follow `after`. The result's `more` says that there may be another.
ops.list = edit(function(queue, after)
  local page, size = { now = now, paused = queue.state.paused or false, pauseReason = queue.state.pauseReason }, 0
  while size < PAGE_SIZE do
    local from = after and '(' .. after .. END .. END or '-'
    local entry = call('ZRANGEBYLEX', queue.keys.lines, from, '+', 'LIMIT', '0', '1')[1]
    if not entry then return page end
    after = string.match(entry, '^[^\255]+')
    local summary = summaryOf(queue, after)
    page.titles, size = append(page.titles, summary), size + 1 + #(summary.units or {})
  end
  page.more = true
  return page
end)

ops.summary = edit(function(queue, title)
  return { now = now, title = summaryOf(queue, title) }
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
    places[i] = { who = who, priority = priority, requestedAt = math.floor(fromBytes(serial) / 1000) }
  end
  return places
end)

local TURNS_SHOWN = 100

ops.turnsOf = edit(function(queue, user)
  local keys, turns = queue.keys, nil
  for _, start in ipairs({ user .. END, ' ' .. #user .. ':' .. user }) do
    local room = TURNS_SHOWN - #(turns or {})
    for _, record in ipairs(call('ZRANGEBYLEX', keys.turns, '[' .. start, '(' .. start .. END, 'LIMIT', '0', room)) do
      local turn = findByName(keys, record)
      local held = turn.stage == GRANTED
      turns = append(turns, {
        titleId = turn.title, who = turn.who, unit = turn.unit, fence = held and digits(turn.fence) or nil,
        position = not held and positionOf(keys, turn) or nil
      })
    end
  end
  return { turns = turns }
end)

-- What an operation tells of itself: news for every instance, changes for its sender, and events for the history.
-- include ../../../store/redis/lua/prelude.lua
-- include ./events.lua
-- include ./format.lua
-- include ./stages.lua

-- Creates the list if need be, since cjson would encode an empty one as an object.
local function append(list, item)
  if not list then return { item } end
  list[#list + 1] = item
  return list
end

-- Notes that the title's waits may have changed.
local function noteTitle(queue, title)
  local news = queue.news
  news.changed = true
  if queue.movedTitles[title] then return end
  queue.movedTitles[title] = true
  news.moved = append(news.moved, title)
end

-- Notes that the turn has moved, and with it those behind it in the title's line.
local function noteMove(queue, turn)
  noteTitle(queue, turn.title)
  queue.news.movedTurns = append(queue.news.movedTurns, { titleId = turn.title, who = turn.who })
end

local function noteChange(queue, type, turn, reason)
  queue.news.changed = true
  local hasHistory = queue.state.rules.history
  if not queue.changes and not hasHistory then return end
  local held = turn.stage == GRANTED
  local change = {
    type = type, who = turn.who, titleId = turn.title, unit = turn.unit, reason = reason,
    data = call('HGET', queue.keys.data, turn.name) or '',
    fence = held and digits(turn.fence) or nil, expiresAt = held and not reason and turn.deadline or nil,
    at = now, since = held and reason and turn.since or timeOf(turn.serial)
  }
  if hasHistory then addEvent(queue, change) end
  if queue.changes then append(queue.changes, change) end
end

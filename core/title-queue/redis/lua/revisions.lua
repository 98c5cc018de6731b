-- Keeps track of changes to settings and pauses. memory/revisions.ts has the same.
--
-- The queue and each title have a revision, which is a fence. A title's is in its record. A title loses that record
-- with its last setting, so `reasons` also remembers the latest revisions for a while, as one list in JSON. Any other
-- title's revision is 0.
--
-- A `Note` of backend.ts is in `events`, after all the events: `n`, its ID, its title, `|` and the note as JSON.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ./format.lua
-- include ./moves.lua
-- include ./snapshot.lua
-- include ./titles.lua

local NOTES_KEPT = 1000
local LAST_REVISIONS_KEPT = 100

local function lastRevisions(queue)
  queue.lastRevisions = queue.lastRevisions or cjson.decode(recall(queue.keys, 'revisions') or '[]')
  return queue.lastRevisions
end

local function rememberRevision(queue, title, revision)
  local list = { { titleId = title, revision = revision } }
  for _, last in ipairs(lastRevisions(queue)) do
    if last.titleId ~= title and #list < LAST_REVISIONS_KEPT then list[#list + 1] = last end
  end
  queue.lastRevisions = list
  remember(queue, 'revisions', cjson.encode(list), REMEMBER_MS)
end

-- Without a title, this and the next two functions are about the whole queue.
local function revisionOf(queue, title)
  if not title then return queue.state.revision or '0' end
  if settingsOf(queue, title).revision then return settingsOf(queue, title).revision end
  for _, last in ipairs(lastRevisions(queue)) do
    if last.titleId == title then return last.revision end
  end
  return '0'
end

local function revise(queue, title, note)
  local revision, key, history = nextFence(), queue.keys.events, queue.state.rules.history
  queue.news.changed = true
  if title then updateTitle(queue, title, { revision = revision }) else queue.state.revision = revision end
  if title then rememberRevision(queue, title, revision) end
  if not (note and history) then return end

  note.id, note.at, note.titleId = revision, now, title or nil
  call('ZADD', key, '0', 'n' .. toBytes(tonumber(revision)) .. (title or '') .. END .. cjson.encode(note))
  call('PEXPIRE', key, history)
  if call('ZLEXCOUNT', key, '[n', '(o') <= NOTES_KEPT then return end
  call('ZREM', key, call('ZRANGEBYLEX', key, '[n', '(o', 'LIMIT', '0', '1')[1])
end

-- Stores the pause of a unit of the title, or else of the title itself. `reason` is false to resume, and '' to keep the
-- reason of a pause that stands.
function ops.storePause(queue, title, unit, reason, by)
  local state = queue.state
  local old = state.paused and (state.pauseReason or '')
  if unit then old = findUnit(queue, unit).paused elseif title then old = settingsOf(queue, title).paused end
  if reason == (old or false) or (old and reason == '') then return end

  local fields = { paused = reason, pausedBy = reason and by or false }
  if unit then
    updateUnit(queue, unit, fields)
  elseif title then
    updateTitle(queue, title, fields)
  else
    state.paused, state.pauseReason = reason and true or nil, reason ~= '' and reason or nil
    state.pausedBy = fields.pausedBy or nil
  end
  if unit and not title then return end
  local type = reason and 'paused' or 'resumed'
  revise(queue, title, { type = type, unit = unit or nil, reason = reason ~= '' and reason or nil, by = by or nil })
end

-- Gives the newest notes of a title and of the whole queue, or with no title all of them.
local function notesOf(queue, title, before, limit)
  local notes, last = {}, '(n' .. (before and toBytes(tonumber(before)) or END)
  for _, member in ipairs(call('ZREVRANGEBYLEX', queue.keys.events, last, '[n')) do
    local about, text = string.match(member, '^([^\255]*)\255(.*)', 9)
    local note = (not title or about == title or about == '') and cjson.decode(text)
    if #notes == limit or (note and note.at + queue.state.rules.history <= now) then break end
    notes[#notes + 1] = note or nil
  end
  return { notes = notes[1] and notes }
end

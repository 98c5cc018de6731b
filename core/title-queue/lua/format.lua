-- How a queue is stored. `|` stands for the byte 255, which no UTF-8 text contains. A ticket is a turn's identity and its
-- place in line: a fence, as 7 big-endian bytes. A turn's name is `user|title|`.
--
-- state      JSON: the counters and settings of the whole queue
-- turns      sorted by text: the name, the ticket, then MessagePack fields. One user's turns are neighbours.
-- lines      sorted by text: `title|h` end ticket user for a holder, `title|r` ticket user for a ready or preparing turn,
--            `title|w` ticket user for the rest. Positions and free seats are counts of a range.
-- idle       `title|` ticket, by when the turn is dropped unless its user checks
-- ready      names, by when they became ready for their task
-- reasons    name -> why the turn ended, and until when that is remembered
-- deadlines  names, by when the hold ends or the task's instance is taken for dead
-- stalled    titles whose line has room, but was stopped by a pause or by the bound on one operation's work
-- data       name -> JSON
-- endings    the names in `reasons`, by when they are forgotten
-- backlogs   title -> its `Backlog` (see backend.ts), which `state` sums up by depth

local END = '\255'
local WAITING, READY, PREPARING, GRANTED = 0, 1, 2, 3

-- The keys and the state of the queue that the current operation is about.
local keys, state

local function toBytes(number) return struct.pack('>I7', number) end
local function fromBytes(bytes) return (struct.unpack('>I7', bytes)) end

local function nameOf(title, user) return user .. END .. title .. END end

local function loadState(key)
  local stored = call('GET', key)
  if stored then return cjson.decode(stored) end
  return {
    version = '0', waiting = 0, seated = 0, ready = 0, started = {}, backlogs = {}, taskMs = 0, concurrency = 1, failures = 0, graceFrom = 0
  }
end

-- A waiting turn stores only what it needs, since there can be very many.
local function encode(turn)
  local record = turn.name .. turn.ticket
    .. cmsgpack.pack(turn.stage, turn.hold, turn.stretch, turn.capacity, turn.idleTimeout, turn.needsTask, turn.asks)
  if turn.stage == WAITING then return record end
  return record .. cmsgpack.pack(turn.order or 0, turn.attempt or 0, turn.died or false, turn.attempts or 0,
    turn.pauseAfter or 0, turn.fence or 0, turn.since or 0, turn.deadline or 0)
end

local function find(title, user)
  local name = nameOf(title, user)
  local record = call('ZRANGEBYLEX', keys.turns, '[' .. name, '(' .. name .. END, 'LIMIT', '0', '1')[1]
  if not record then return nil end
  local stage, hold, stretch, capacity, idleTimeout, needsTask, asks, order, attempt, died, attempts, pauseAfter, fence, since, deadline =
    cmsgpack.unpack(string.sub(record, #name + 8))
  return {
    title = title, user = user, name = name, record = record, ticket = string.sub(record, #name + 1, #name + 7),
    stage = stage, hold = hold, stretch = stretch, capacity = capacity, idleTimeout = idleTimeout, needsTask = needsTask, asks = asks,
    order = order, attempt = attempt, died = died, attempts = attempts, pauseAfter = pauseAfter, fence = fence, since = since, deadline = deadline
  }
end

local function entryOf(turn)
  local section = turn.stage == WAITING and 'w' or turn.stage == GRANTED and 'h' .. toBytes(turn.deadline) or 'r'
  return turn.title .. END .. section .. turn.ticket .. turn.user
end

-- The user and the ticket of an entry of `lines`, and for a holder the end of the hold.
local function readEntry(title, entry)
  local at = #title + 3
  local deadline
  if string.sub(entry, at - 1, at - 1) == 'h' then
    deadline = fromBytes(string.sub(entry, at, at + 6))
    at = at + 7
  end
  return string.sub(entry, at + 7), string.sub(entry, at, at + 6), deadline
end

-- The bounds of a title's entries, from the section `first` to just before the section `following`.
local function sections(title, first, following)
  return '[' .. title .. END .. first, '(' .. title .. END .. following
end

local function countEntries(title, first, following)
  return call('ZLEXCOUNT', keys.lines, sections(title, first, following))
end

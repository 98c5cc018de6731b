-- How a queue is stored. `|` stands for the byte 255, which no UTF-8 text contains. A turn's name is `user|title|`. Its
-- serial is its identity and its place in line: a fence, as 7 big-endian bytes.
--
-- state      JSON: the counters and settings of the whole queue
-- turns      sorted by text: the name, the serial, then MessagePack fields. One user's turns are neighbours.
-- lines      sorted by text: `title|h` end serial user for a holder, `title|r` serial user for a ready or preparing
--            turn, `title|w` serial user for the rest. Positions and free seats are counts of a range.
-- idle       `title|` serial, by when the turn is dropped unless its user checks
-- ready      names, by when they became ready for their task
-- reasons    name -> why the turn ended, and until when that is remembered
-- deadlines  names, by when the hold ends or the task's instance is taken for dead
-- stalled    titles whose line has room, but was stopped by a pause or by the bound on one operation's work
-- data       name -> JSON
-- endings    the names in `reasons`, by when they are forgotten
-- backlogs   title -> its `Backlog` (see backend.ts), which `state` sums up by depth
--
-- In all of these files, the argument `keys` has the keys under the names above, and `queue` has `keys` and the decoded
-- `state`. step.lua adds to `queue` what an operation collects while it runs.
-- include ../../store/redis/lua/prelude.lua

local END = '\255'
local WAITING, READY, PREPARING, GRANTED = 0, 1, 2, 3
-- How long the reason for a turn's end is kept, and the state of a queue that has become empty.
local REMEMBER_MS = 600000

local function toBytes(number) return struct.pack('>I7', number) end
local function fromBytes(bytes) return (struct.unpack('>I7', bytes)) end

local function nameOf(title, user) return user .. END .. title .. END end

local function loadState(key)
  local stored = call('GET', key)
  if stored then return cjson.decode(stored) end
  return {
    version = '0', waiting = 0, seated = 0, ready = 0, started = {}, backlogs = {},
    taskMs = 0, concurrency = 1, failures = 0, graceFrom = 0
  }
end

-- A waiting turn stores only what it needs, since there can be very many.
local function encode(turn)
  local record = turn.name .. turn.serial .. cmsgpack.pack(
    turn.stage, turn.hold, turn.stretch, turn.capacity, turn.idleTimeout, turn.needsTask, turn.requests)
  if turn.stage == WAITING then return record end
  return record .. cmsgpack.pack(turn.order or 0, turn.attempt or 0, turn.died or false, turn.attempts or 0,
    turn.pauseAfter or 0, turn.fence or 0, turn.since or 0, turn.deadline or 0)
end

local function find(keys, title, user)
  local name = nameOf(title, user)
  local record = call('ZRANGEBYLEX', keys.turns, '[' .. name, '(' .. name .. END, 'LIMIT', '0', '1')[1]
  if not record then return nil end
  local stage, hold, stretch, capacity, idleTimeout, needsTask, requests,
    order, attempt, died, attempts, pauseAfter, fence, since, deadline = cmsgpack.unpack(string.sub(record, #name + 8))
  return {
    title = title, user = user, name = name, record = record, serial = string.sub(record, #name + 1, #name + 7),
    stage = stage, hold = hold, stretch = stretch, capacity = capacity, idleTimeout = idleTimeout,
    needsTask = needsTask, requests = requests, order = order, attempt = attempt, died = died, attempts = attempts,
    pauseAfter = pauseAfter, fence = fence, since = since, deadline = deadline
  }
end

-- The turn's entry in `lines`.
local function entryOf(turn)
  local section = turn.stage == WAITING and 'w' or turn.stage == GRANTED and 'h' .. toBytes(turn.deadline) or 'r'
  return turn.title .. END .. section .. turn.serial .. turn.user
end

-- Gives the user and the serial of an entry of `lines`, and for a holder the end of the hold.
local function readEntry(title, entry)
  local at = #title + 3
  local deadline
  if string.sub(entry, at - 1, at - 1) == 'h' then
    deadline = fromBytes(string.sub(entry, at, at + 6))
    at = at + 7
  end
  return string.sub(entry, at + 7), string.sub(entry, at, at + 6), deadline
end

-- Gives the bounds of a title's entries, from the section `first` to just before the section `following`.
local function sections(title, first, following)
  return '[' .. title .. END .. first, '(' .. title .. END .. following
end

local function countEntries(keys, title, first, following)
  return call('ZLEXCOUNT', keys.lines, sections(title, first, following))
end

-- Polls run this too, and they have no receipt to get them past a full Redis. So if the write is refused, it deletes
-- first, after which Redis lets a script write.
local function restartIdleTime(keys, turn)
  if turn.idleTimeout == 0 or turn.stage > READY then return end
  local member, deadline = turn.title .. END .. turn.serial, now + turn.idleTimeout
  if type(redis.pcall('ZADD', keys.idle, deadline, member)) == 'table' then
    call('ZREM', keys.idle, member)
    call('ZADD', keys.idle, deadline, member)
  end
end

-- How a queue is stored. `|` stands for the byte 255, which no UTF-8 text contains. A turn's name is `who|title|`, with
-- `who` as in who.ts. Its serial is its identity and its time of arrival: a fence, as 7 big-endian bytes. A cleanup is
-- stored as a turn is.
--
-- state      JSON: the counters and rules of the whole queue
-- turns      sorted by text: the name, the serial, then MessagePack fields. One user's turns are neighbours.
-- lines      sorted by text: `title|`, a section, what orders the section, the serial and who. Positions and free
--            seats are counts of a range.
-- idle       `title|` serial, with `h` added for a holder, by when the turn is dropped unless its user checks
-- ready      names, by when they became ready for their task. Cleanups have scores below 0, and so come first.
-- reasons    name -> why the turn ended, and until when that is remembered; likewise a user's cooldown, and
--            the last revisions of titles (see revisions.lua)
-- records    `t`, `l` and `c` title and `u` unit (see titles.lua), `consumers` (see events.lua), `options`
--            (see declarations.lua); and `i` with a member of `idle` -> who
-- deadlines  names, by when the hold ends or the task's instance is taken for dead
-- stalled    titles whose line has room, but was stopped by a pause or by the bound on one operation's work
-- data       name -> JSON
-- endings    the names in `reasons`, by when they are forgotten
-- backlogs   title -> its `WorkAhead` (see backend.ts), which `state` sums up by depth
-- events     see events.lua and revisions.lua
--
-- A queue pays only for what it uses. `state.plain` says that no title has a record and no turn a priority, which saves
-- looking for either. A plain waiter has a short record, and no `i` entry.
--
-- A queue of format 1, as the releases before 2.0 stored it, is a plain one with fewer fields. `loadState` and `find`
-- fill those in. So its `state` is migrated by the first operation, and each record when it next changes.
--
-- In all of these files, the argument `keys` has the keys under the names above, and `queue` has `keys`, the decoded
-- `state` and a cache of `titles`. edit.lua adds to `queue` what an operation collects while it runs.
-- include ../../../store/redis/lua/prelude.lua
-- include ./stages.lua

local END = '\255'
-- `state` starts with this, so that code which cannot read its encoding fails before it has written anything. Code for
-- format 2 skips nine characters whatever they are, so this is longer than that.
local STATE_PREFIX = 'queue format 3 '
-- How long the reason for a turn's end is kept, and the state of an empty queue that has nothing else to remember.
local REMEMBER_MS = 600000

-- The sections of a title in `lines`, by the letters at which they start.
--
-- a  one entry, if the title has a record     h  holders, by the end of their hold
-- b  free units, by since when                s  ready and preparing turns, by admission;  r  those of format 1
-- c  cleanups that have given up              v  waiting turns with a priority above 0, by that
-- d  other cleanups                           w  those with none;  x  those with one below 0
local MARK, FREE_UNITS, STUCK_CLEANUPS, SEATS, ADMITTED, WAITERS, LAST = 'a', 'b', 'c', 'd', 'r', 'v', 'y'
local ORDER_BYTES = { h = 7, s = 7, v = 2, x = 2 }

local function toBytes(number) return struct.pack('>I7', number) end
local function fromBytes(bytes) return (struct.unpack('>I7', bytes)) end

-- Gives the time of a serial or an event's ID, in milliseconds.
local function timeOf(bytes) return math.floor(fromBytes(bytes) / 1000) end

local function nameOf(title, who) return who .. END .. title .. END end

local function userOf(who)
  local length, from = string.match(who, '^ (%d+):()')
  return length and string.sub(who, from, from + length - 1) or who
end

-- Most queues never change these counters. Leaving them out of `state` until they do saves every operation some time.
local UNTIL_CHANGED = { __index = { dirty = 0, cleanupMs = 0, events = 0, reorderings = 0 } }

local function loadState(key)
  local stored = call('GET', key)
  if stored and string.sub(stored, 1, 1) ~= '{' then
    local state = cjson.decode(string.sub(stored, (string.find(stored, '{', 1, true))))
    -- A queue that a release stored may have the option `format` among its rules.
    state.rules.format = nil
    return setmetatable(state, UNTIL_CHANGED)
  end
  local state = stored and cjson.decode(stored) or {
    version = '0', waiting = 0, seated = 0, ready = 0, started = {}, backlogs = {},
    taskMs = 0, concurrency = 1, failures = 0, graceFrom = 0, isNew = true
  }
  state.rules, state.plain = {}, true
  return setmetatable(state, UNTIL_CHANGED)
end

-- Redis's clock may seem to go back this far without harm, as it does in a failover.
local SLIGHT_STEP_MS = 1000

-- Counts which of the keys exist that never expire: first those that polls have, and then the others. Only an edit
-- changes that. Its batch notes them as the two digits of `state.keyCounts`, which is the cheapest to encode.
local function countKeys(keys)
  return call('EXISTS', keys.turns, keys.lines, keys.idle, keys.ready, keys.records),
    keys.data and call('EXISTS', keys.deadlines, keys.stalled, keys.data, keys.backlogs)
end

-- Gives 'loss' if a key has gone since the last edit, or 'clock' if the time has gone back. repair.lua mends both.
local function troubleOf(keys, state)
  if state.isNew then return call('EXISTS', keys.turns, keys.records) > 0 and 'loss' end
  local counts, polled, others = state.keyCounts or '00', countKeys(keys)
  if polled < tonumber(string.sub(counts, 1, 1)) then return 'loss' end
  if others and others < tonumber(string.sub(counts, 2)) then return 'loss' end
  return state.seenAt and state.seenAt > now + SLIGHT_STEP_MS and 'clock'
end

-- Whether the turn has only ever waited, and at the usual priority. There can be very many of these.
local function isPlainWaiter(turn)
  return turn.stage == WAITING and not (turn.order or turn.priority or turn.needsCleanup or turn.stopTimeout)
end

local function encode(turn)
  local record = turn.name .. turn.serial .. cmsgpack.pack(
    turn.stage, turn.hold, turn.stretch, turn.capacity, turn.idleTimeout, turn.needsTask, turn.requests)
  if isPlainWaiter(turn) then return record end
  return record .. cmsgpack.pack(turn.order or 0, turn.attempt or 0, turn.died or false, turn.attempts or 0,
    turn.pauseAfter or 0, turn.fence or 0, turn.since or 0, turn.deadline or 0, turn.priority or false,
    turn.admission or false, turn.unit or false, turn.earlierAttempts or false, turn.holderIdleTimeout or false,
    turn.needsCleanup or false, turn.owner or false, turn.reason or false, turn.stopTimeout or false)
end

local function find(keys, title, who)
  local name = nameOf(title, who)
  local record = call('ZRANGEBYLEX', keys.turns, '[' .. name, '(' .. name .. END, 'LIMIT', '0', '1')[1]
  if not record then return nil end
  local stage, hold, stretch, capacity, idleTimeout, needsTask, requests,
    order, attempt, died, attempts, pauseAfter, fence, since, deadline,
    priority, admission, unit, earlierAttempts, holderIdleTimeout, needsCleanup, owner, reason, stopTimeout
    = cmsgpack.unpack(string.sub(record, #name + 8))
  local turn = {
    title = title, who = who, name = name, record = record, serial = string.sub(record, #name + 1, #name + 7),
    stage = stage, hold = hold, stretch = stretch, capacity = capacity, idleTimeout = idleTimeout,
    needsTask = needsTask, requests = requests
  }
  if not order then return turn end
  turn.order, turn.attempt, turn.died, turn.attempts = order, attempt, died, attempts
  turn.pauseAfter, turn.fence, turn.since, turn.deadline = pauseAfter, fence, since, deadline
  turn.priority, turn.admission, turn.unit, turn.owner = priority or nil, admission or nil, unit or nil, owner or nil
  turn.earlierAttempts, turn.holderIdleTimeout = earlierAttempts or nil, holderIdleTimeout or nil
  turn.needsCleanup, turn.reason, turn.stopTimeout = needsCleanup or nil, reason or nil, stopTimeout or nil
  return turn
end

local function findByName(keys, name)
  local who, title = string.match(name, '^([^\255]+)\255([^\255]+)')
  return find(keys, title, who)
end

local function placeOf(turn)
  if turn.stage == GRANTED then return 'h' .. toBytes(turn.deadline) end
  if STAGES[turn.stage].isCleanup then return turn.stage == STUCK and 'c' or 'd' end
  if turn.stage ~= WAITING then return turn.admission and 's' .. toBytes(turn.admission) or 'r' end
  return turn.priority and (turn.priority > 0 and 'v' or 'x') .. struct.pack('>I2', 1000 - turn.priority) or 'w'
end

-- The turn's entry in `lines`.
local function entryOf(turn)
  return turn.title .. END .. placeOf(turn) .. turn.serial .. turn.who
end

-- Gives who and the serial of an entry of `lines`, and for a holder the end of the hold.
local function readEntry(title, entry)
  local section = string.sub(entry, #title + 2, #title + 2)
  local at = #title + 3 + (ORDER_BYTES[section] or 0)
  local deadline = section == 'h' and fromBytes(string.sub(entry, at - 7))
  return string.sub(entry, at + 7), string.sub(entry, at, at + 6), deadline
end

-- Gives the bounds of a title's entries, from the section `first` to just before the section `following`.
local function sections(title, first, following)
  return '[' .. title .. END .. first, '(' .. title .. END .. following
end

local function countEntries(keys, title, first, following)
  return call('ZLEXCOUNT', keys.lines, sections(title, first, following))
end

local function firstEntries(keys, title, first, following, count)
  local from, to = sections(title, first, following)
  return call('ZRANGEBYLEX', keys.lines, from, to, 'LIMIT', '0', count)
end

-- Gives the turn or cleanup with this serial, if it is in a section that is ordered by the serial alone.
local function findBySerial(keys, title, section, serial)
  local entry = firstEntries(keys, title, section .. serial, section .. serial .. END, '1')[1]
  return entry and find(keys, title, (readEntry(title, entry)))
end

local function positionOf(keys, turn)
  return call('ZLEXCOUNT', keys.lines, '[' .. turn.title .. END .. ADMITTED, '[' .. entryOf(turn))
end

local NO_SETTINGS = {}

-- The title's record, which titles.lua describes.
local function settingsOf(queue, title)
  if queue.state.plain then return NO_SETTINGS end
  if not queue.titles[title] then
    local stored = call('HGET', queue.keys.records, 't' .. title)
    queue.titles[title] = stored and cmsgpack.unpack(stored) or {}
  end
  return queue.titles[title]
end

local function hasUnits(settings)
  return settings.configured or settings.listed == 'on'
end

-- The capacity that takes the place of each turn's own, if there is one.
local function capacityOf(settings)
  if not hasUnits(settings) then return settings.capacity end
  return math.min(settings.inService or 0, settings.capacity or math.huge)
end

-- Gives the turn's member of `idle` and its timeout, or nothing if it cannot go idle now.
local function idleMemberOf(turn)
  if STAGES[turn.stage].idles and turn.idleTimeout > 0 then
    return turn.title .. END .. turn.serial, turn.idleTimeout
  end
  if turn.holderIdleTimeout then return turn.title .. END .. turn.serial .. 'h', turn.holderIdleTimeout end
end

-- Polls run this too, and they have no receipt to get them past a full Redis. So if the write is refused, it deletes
-- first, after which Redis lets a script write.
local function restartIdleTime(keys, turn)
  local member, timeout = idleMemberOf(turn)
  if member and type(redis.pcall('ZADD', keys.idle, digits(now + timeout), member)) == 'table' then
    call('ZREM', keys.idle, member)
    call('ZADD', keys.idle, digits(now + timeout), member)
  end
end

-- Brings a queue back into order after one of its keys was lost, or Redis's clock has gone back.
--
-- `turns` and `records` are the sources, and all else follows from them. A repair first goes through `lines`, and drops
-- what has no source. It then goes through `turns`, and indexes and counts each one anew. `state.repair` has the walk
-- that is under way, and how far that has got.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ./events.lua
-- include ./format.lua
-- include ./indexes.lua
-- include ./moves.lua
-- include ./stages.lua
-- include ./titles.lua

local REPAIR_STEP = 100
-- After a loss nobody is admitted for this long, so that the instances can store their options again first.
local REST_MS = 1500

-- A seat whose turn is lost may still be in use. So it gets the time that a holder has to stop or a task has to lapse,
-- and then its cleanup.
local function keepLostSeat(queue, title, who, unit)
  local state = queue.state
  local turn = { title = title, who = who, name = nameOf(title, who), fence = tonumber(nextFence()), since = now }
  local deadline = (state.turnsLostAt or now) + math.max(state.stopTimeout or 0, state.taskTtl or 0)
  addCleanup(queue, turn, 'failed', { stage = STOPPING, unit = unit, deadline = deadline })
end

-- Indexes a title's free units anew, and gives a cleanup to each one that a lost turn had. Only those turns knew who
-- had which unit.
function ops.checkUnits(queue, title)
  local lostAt = queue.state.turnsLostAt or 0
  for _, name in ipairs(unitsOf(queue, title)) do
    local unit = findUnit(queue, name)
    local isOrphan = unit.takenBy and (unit.takenAfter or 0) < lostAt
    updateUnit(queue, name, isOrphan and { stuck = false, takenAfter = lostAt } or {})
    if isOrphan then keepLostSeat(queue, unit.takenBy, 'unknown', name) end
  end
end

-- Gives a title back a unit whose record is lost, so that its turns are not granted without one. The instances then
-- store the lists of their options.
local function restoreUnit(queue, title, name, fields)
  local units = unitsOf(queue, title)
  units[#units + 1], fields.title = name, title
  call('HSET', queue.keys.records, 'l' .. title, cjson.encode(units))
  updateTitle(queue, title, { listed = 'on' })
  updateUnit(queue, name, fields)
end

local function dropLostTurn(queue, title, who, serial, section)
  local keys, name, member = queue.keys, nameOf(title, who), title .. END .. serial
  if section < WAITERS and not hasUnits(settingsOf(queue, title)) then
    keepLostSeat(queue, title, section < 'h' and 'unknown' or who)
  end
  call('ZREM', keys.ready, name)
  call('ZREM', keys.deadlines, name)
  call('ZREM', keys.idle, member, member .. 'h')
  call('HDEL', keys.records, 'i' .. member, 'i' .. member .. 'h')
  call('HDEL', keys.data, name)
end

-- Gives whether an entry of `lines` has its source.
local function checkEntry(queue, entry)
  local title, section = string.match(entry, '^([^\255]+)\255(.)')
  if section == MARK then
    if queue.state.repair.lostTurns then ops.checkUnits(queue, title) end
    return next(settingsOf(queue, title)) ~= nil
  end
  local who, serial = readEntry(title, entry)
  if section == FREE_UNITS then
    if not next(findUnit(queue, who)) then restoreUnit(queue, title, who, { freeSince = fromBytes(serial) }) end
    return true
  end
  if find(queue.keys, title, who) then return true end
  dropLostTurn(queue, title, who, serial, section)
end

-- Takes back what a clock that was ahead has added to a turn's times. What began before that keeps its end.
local function rewind(state, turn)
  local ahead = math.max(0, turn.since - now)
  turn.since, turn.deadline = turn.since - ahead, turn.deadline - ahead
  if STAGES[turn.stage].hasSlot then turn.deadline = math.min(turn.deadline, now + (state.taskTtl or math.huge)) end
end

local function reindex(queue, turn)
  local keys, isStuck = queue.keys, turn.stage == STUCK
  call('ZREM', keys.turns, turn.record)
  call('ZREM', keys.lines, entryOf(turn))
  if STAGES[turn.stage].lapses then rewind(queue.state, turn) end
  addTurn(queue, turn)
  restartIdleTime(keys, turn)
  if turn.stage == WAITING then call('ZADD', keys.stalled, 'NX', nextFence(), turn.title) end
  if turn.unit and not findUnit(queue, turn.unit).takenBy then
    restoreUnit(queue, turn.title, turn.unit, {
      takenBy = turn.title, takenAfter = queue.state.turnsLostAt, freeSince = fromBytes(turn.serial),
      stuck = isStuck and turn.name, paused = isStuck and 'cleanup failed'
    })
  elseif isStuck and not turn.unit and not settingsOf(queue, turn.title).paused then
    rare().storePause(queue, turn.title, false, 'cleanup failed')
  end
end

local function beginWalk(queue, walk)
  local state = queue.state
  state.repair.walk, state.repair.rank = walk, 0
  state.waiting, state.seated, state.ready, state.dirty, state.started, state.backlogs = 0, 0, 0, 0, {}, {}
  call('DEL', queue.keys.backlogs)
end

-- No unit may pass on uncleaned before an instance with a `cleanup` has stored that option again.
local function restoreState(queue)
  local keys, state = queue.keys, queue.state
  local newest = call('ZREVRANGEBYLEX', keys.events, '(f', '[e', 'LIMIT', '0', '1')[1]
  local declared = call('HGET', keys.records, 'options')
  state.plain, state.events = nil, newest and decodeEvent(newest).number or 0
  if declared and cmsgpack.unpack(declared).roles.cleanup then state.rules.cleanup = true end
end

local function beginRepair(queue, trouble)
  local state = queue.state
  local isLoss = trouble == 'loss' or state.repair and state.repair.isLoss
  state.repair = { isLoss = isLoss, lostTurns = isLoss and call('EXISTS', queue.keys.turns) == 0 }
  state.seenAt, state.graceFrom, state.unservedSince, state.restUntil = now, math.min(state.graceFrom, now), nil, nil
  if state.repair.lostTurns then state.turnsLostAt = now end
  if state.isNew then restoreState(queue) end
  beginWalk(queue, isLoss and 'lines' or 'turns')
end

local function endRepair(queue)
  local state = queue.state
  if state.repair.isLoss then state.damagedAt, state.restUntil = now, now + REST_MS end
  state.repair, state.stalled, state.due, state.version = nil, true, now, nextFence()
  queue.news.changed, queue.news.movedAll = true, true
end

-- Does one step of the repair. It begins anew if there is fresh `trouble`.
function ops.repair(queue, trouble)
  if trouble then beginRepair(queue, trouble) end
  local keys, repair = queue.keys, queue.state.repair
  for _ = 1, REPAIR_STEP do
    local member = call('ZRANGE', keys[repair.walk], repair.rank, repair.rank)[1]
    if not member and repair.walk == 'turns' then return endRepair(queue) end
    if not member then
      beginWalk(queue, 'turns')
    elseif repair.walk == 'turns' then
      reindex(queue, findByName(keys, member))
      repair.rank = repair.rank + 1
    else
      -- The check may add entries before this one, and may remove this one.
      local isSourced = checkEntry(queue, member)
      if not isSourced then call('ZREM', keys.lines, member) end
      repair.rank = call('ZLEXCOUNT', keys.lines, '-', '[' .. member)
    end
  end
end

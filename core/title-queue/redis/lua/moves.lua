-- How turns and cleanups move from one stage to the next. memory/moves.ts has the same moves under the same names.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ./format.lua
-- include ./indexes.lua
-- include ./notes.lua
-- include ./stages.lua
-- include ./titles.lua

local function grant(queue, turn, unit)
  stopIdleTime(queue.keys, turn)
  updateTurn(queue, turn, {
    stage = GRANTED, fence = tonumber(nextFence()), since = now, deadline = now + turn.hold, unit = unit,
    holderIdleTimeout = queue.state.rules.holderIdleTimeout
  })
  restartIdleTime(queue.keys, turn)
  if turn.stopTimeout then queue.state.stopTimeout = turn.stopTimeout end
  noteMove(queue, turn)
  noteChange(queue, 'granted', turn)
  queue.news.granted = true
end

local function admit(queue, turn)
  local unit = takeUnit(queue, turn.title)
  if not turn.needsTask then return grant(queue, turn, unit) end
  local order = tonumber(nextFence())
  updateTurn(queue, turn, { stage = READY, order = order, admission = order, unit = unit })
  noteMove(queue, turn)
end

-- It is defined below, since ending a turn advances its line.
local cancel

-- Admits the first in line for as long as the title has room. It empties the line of a title that can serve nobody.
local function advance(queue, title)
  local keys, state = queue.keys, queue.state
  while true do
    local entry = firstEntries(keys, title, WAITERS, LAST, '1')[1]
    local turn = entry and find(keys, title, (readEntry(title, entry)))
    local unservable = turn and isUnservable(queue, title)
    if not turn or not (unservable or hasRoom(queue, turn)) then
      if state.stalled then call('ZREM', keys.stalled, title) end
      return
    end
    if queue.admissionsLeft == 0 or (state.paused and not turn.needsTask) then
      call('ZADD', keys.stalled, 'NX', nextFence(), title)
      state.stalled = true
      return
    end
    queue.admissionsLeft = queue.admissionsLeft - 1
    if unservable then return cancel(queue, turn) end
    admit(queue, turn)
  end
end

-- Frees the unit of a seat that has gone. The caller advances the seat's own title.
local function giveBackUnit(queue, seat)
  local title = seat.unit and freeUnit(queue, seat.unit)
  if not title or title == seat.title then return end
  noteTitle(queue, title)
  advance(queue, title)
end

-- Whether the task's seat can pass on only once the task has really stopped.
local function mustSettle(queue, task)
  return queue.state.rules.cleanup or task.unit ~= nil
end

-- The `who` of the cleanup that follows the task or hold with this fence. The runner of an aborted task and a holder
-- that stops both find their cleanup by it.
local function cleanupAfter(fence) return '\t' .. digits(fence) end

-- Has a cleanup take over the seat of a turn.
local function addCleanup(queue, turn, reason, fields)
  local who, order = cleanupAfter(turn.fence), tonumber(nextFence())
  local name, data = nameOf(turn.title, who), call('HGET', queue.keys.data, turn.name)
  if data then call('HSET', queue.keys.data, name, data) end
  local cleanup = {
    title = turn.title, who = who, name = name, serial = toBytes(order), stage = DIRTY,
    hold = 0, stretch = 0, capacity = 0, idleTimeout = 0, needsTask = true, requests = 0, order = order, attempt = 0,
    fence = turn.fence, since = turn.since, deadline = turn.deadline, unit = turn.unit,
    owner = turn.who, reason = reason
  }
  for field, value in pairs(fields) do cleanup[field] = value end
  addTurn(queue, cleanup)
end

-- Frees the seat that a turn has left, or passes it to a cleanup. That happens if the seat was used and must be
-- cleaned, or if the turn's task or its holder's work `runsOn`. In a queue that has no `cleanup`, the sweep ends the
-- cleanup as soon as it is dirty.
local function vacate(queue, turn, reason, runsOn)
  local attempts = (turn.attempt or 0) - (turn.earlierAttempts or 0)
  local stopsAt = runsOn and turn.stage == GRANTED and math.min(now, turn.deadline) + (turn.stopTimeout or 0)
  if stopsAt and stopsAt > now then
    -- It keeps the turn's serial, for a holder that was kicked before it had heard of its fence.
    addCleanup(queue, turn, reason, { stage = STOPPING, serial = turn.serial, since = now, deadline = stopsAt })
  elseif runsOn and turn.stage == PREPARING and mustSettle(queue, turn) then
    addCleanup(queue, turn, reason, { stage = SETTLING, attempt = attempts })
  elseif queue.state.rules.cleanup and (turn.stage == GRANTED or attempts > 0) then
    addCleanup(queue, turn, reason, {})
  else
    giveBackUnit(queue, turn)
  end
end

local function endCleanup(queue, cleanup)
  removeTurn(queue, cleanup)
  call('HDEL', queue.keys.data, cleanup.name)
  noteMove(queue, cleanup)
  giveBackUnit(queue, cleanup)
  advance(queue, cleanup.title)
end

-- Gives a cleanup all its attempts, and has it wait for a slot.
local function makeDirty(queue, cleanup)
  updateTurn(queue, cleanup, { stage = DIRTY, attempt = 0, died = false })
  noteMove(queue, cleanup)
end

-- The holder's work has stopped, or has had all its time to.
local function endStopping(queue, cleanup)
  if queue.state.rules.cleanup then makeDirty(queue, cleanup) else endCleanup(queue, cleanup) end
end

-- Sends a ready turn back to its place in line if its title or unit is out of service. Gives whether it did, and the
-- caller then advances the title.
local function unseatIfBarred(queue, turn)
  if turn.stage ~= READY or mayKeepSeat(queue, turn) then return false end
  local left = {}
  for field, value in pairs(turn) do left[field] = value end
  updateTurn(queue, turn, { stage = WAITING, admission = false, unit = false, earlierAttempts = turn.attempt })
  queue.state.reorderings = queue.state.reorderings + 1
  noteMove(queue, turn)
  vacate(queue, left, 'failed')
  return true
end

-- Each call forgets up to two old entries, and the keys expire with the last one, so no timer is needed.
local function remember(queue, name, word, ms)
  local keys, ends = queue.keys, digits(now + ms)
  for _, old in ipairs(call('ZRANGEBYSCORE', keys.endings, '-inf', digits(now), 'LIMIT', '0', '2')) do
    call('ZREM', keys.endings, old)
    call('HDEL', keys.reasons, old)
  end
  call('HSET', keys.reasons, name, word .. ' ' .. ends)
  call('ZADD', keys.endings, ends, name)
  if queue.state.rules.cooldown and call('PTTL', keys.endings) > ms then return end
  call('PEXPIRE', keys.reasons, ms)
  call('PEXPIRE', keys.endings, ms)
end

local function cooldownName(title, who) return nameOf(title, '\n' .. userOf(who)) end

-- `settled` says that the turn's task or its holder's work is over. Otherwise that may run on for a while.
local function endTurn(queue, turn, reason, settled)
  local keys, news = queue.keys, queue.news
  noteChange(queue, 'ended', turn, reason)
  if turn.stage == PREPARING then
    news.stopped = append(news.stopped, { fence = digits(turn.fence), reason = reason })
  end
  stopIdleTime(keys, turn)
  removeTurn(queue, turn)
  noteMove(queue, turn)
  vacate(queue, turn, reason, not settled)
  call('HDEL', keys.data, turn.name)
  remember(queue, turn.name, reason, REMEMBER_MS)
  -- A hold is cancelled only if its user was told that the request had failed.
  local cooldown = turn.stage == GRANTED and reason ~= 'cancelled' and queue.state.rules.cooldown
  if cooldown then remember(queue, cooldownName(turn.title, turn.who), 'cooldown', cooldown) end
  advance(queue, turn.title)
end

function cancel(queue, turn) endTurn(queue, turn, 'cancelled') end

-- A turn's failure counts against its unit, or else against the whole queue.
local function failTurn(queue, turn, why, settled)
  local state, unit = queue.state, turn.unit and findUnit(queue, turn.unit)
  local failures = (unit and (unit.failures or 0) or state.failures) + 1
  local pauses = turn.pauseAfter > 0 and failures >= turn.pauseAfter
  if unit then updateUnit(queue, turn.unit, { failures = failures }) else state.failures = failures end
  if pauses and not (unit or state).paused then
    rare().storePause(queue, unit and (unit.title or turn.title), turn.unit, 'prepare failed: ' .. why)
  end
  endTurn(queue, turn, 'failed', settled)
end

local function failCleanup(queue, cleanup, why)
  updateTurn(queue, cleanup, { stage = STUCK })
  noteMove(queue, cleanup)
  local unit = cleanup.unit and updateUnit(queue, cleanup.unit, { stuck = cleanup.name })
  rare().storePause(queue, unit and unit.title or cleanup.title, cleanup.unit, 'cleanup failed: ' .. why)
  -- The cleanup's seat no longer counts towards a configured capacity.
  if unit then advance(queue, cleanup.title) end
end

local function hasAttemptsLeft(task)
  return task.attempt < task.attempts + (task.died and 1 or 0)
end

-- Has a task wait for a slot again, with `fields` changed.
local function retry(queue, task, fields)
  fields.stage = task.stage == CLEANING and DIRTY or READY
  updateTurn(queue, task, fields)
  noteMove(queue, task)
  restartIdleTime(queue.keys, task)
  if unseatIfBarred(queue, task) then advance(queue, task.title) end
end

-- A task that failed tries again behind the others that are ready. One whose instance was lost keeps its place.
local function failAttempt(queue, task, lost, why)
  task.died = task.died or lost
  if hasAttemptsLeft(task) then return retry(queue, task, { order = lost and task.order or tonumber(nextFence()) }) end
  if task.stage == CLEANING then failCleanup(queue, task, why) else failTurn(queue, task, why, true) end
end

-- Ends a hold, a task or a holder's time to stop, whose deadline has passed.
local function lapse(queue, turn)
  if turn.stage == GRANTED then return endTurn(queue, turn, 'expired') end
  if turn.stage == STOPPING then return endStopping(queue, turn) end
  if turn.stage == SETTLING then return makeDirty(queue, turn) end
  failAttempt(queue, turn, true, 'its instance was lost')
end

-- Gives the turn as it is now, even if the sweep has not got to it yet.
local function currentTurn(queue, title, who)
  local turn = find(queue.keys, title, who)
  if not turn or not STAGES[turn.stage].lapses or turn.deadline > now then return turn end
  lapse(queue, turn)
  return find(queue.keys, title, who)
end

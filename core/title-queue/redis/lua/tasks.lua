-- What task runners do. A task is known by the fence of its slot, and is taken for dead unless it is prolonged.
-- include ../../../store/redis/lua/prelude.lua
-- include ./format.lua
-- include ./indexes.lua
-- include ./moves.lua
-- include ./notes.lua
-- include ./stages.lua
-- include ./edit.lua
-- include ./titles.lua

-- The weight of the newest task in the average.
local SMOOTHING = 0.25

local function averageWith(average, task)
  local took = math.max(1, now - task.since)
  return average == 0 and took or math.floor(average + (took - average) * SMOOTHING + 0.5)
end

-- Gives the turn or cleanup whose task has this fence, or else the cleanup that waits for that task to settle.
local function runningTask(queue, title, who, fence)
  local task = currentTurn(queue, title, who)
  if task and STAGES[task.stage].hasSlot and task.fence == fence then return task end
  task = currentTurn(queue, title, cleanupAfter(fence))
  return task and task.stage == SETTLING and task
end

local function nextTask(queue, prepares, cleans)
  local keys, from, to = queue.keys, cleans and '-inf' or '0', prepares and '+inf' or '0'
  for _ = 1, SWEEP_LIMIT do
    local name = call('ZRANGEBYSCORE', keys.ready, from, to, 'LIMIT', '0', '1')[1]
    local task = name and findByName(keys, name)
    if not task or not unseatIfBarred(queue, task) then return task end
    advance(queue, task.title)
  end
end

ops.start = edit(function(queue, fence, ttl, attempts, pauseAfter, concurrency, prepares, cleans)
  local keys, state = queue.keys, queue.state
  local task = not state.paused and nextTask(queue, prepares, cleans)
  if not task then return end
  stopIdleTime(keys, task)
  updateTurn(queue, task, {
    stage = task.stage == DIRTY and CLEANING or PREPARING, attempt = task.attempt + 1, attempts = attempts,
    pauseAfter = pauseAfter, fence = fence, since = now, deadline = now + ttl
  })
  state.concurrency, state.taskTtl = concurrency, math.max(ttl, state.taskTtl or 0)
  noteMove(queue, task)
  return {
    titleId = task.title, who = task.who, unit = task.unit, data = call('HGET', keys.data, task.name) or '',
    attempt = task.attempt, cleansAfter = task.owner and { who = task.owner, reason = task.reason }
  }
end)

ops.prolong = edit(function(queue, title, who, fence, ttl)
  local task = runningTask(queue, title, who, fence)
  if not task then return false end
  updateTurn(queue, task, { deadline = math.max(task.deadline, now + ttl) })
  return task.stage ~= SETTLING
end)

local function succeed(queue, task)
  local state = queue.state
  if task.stage == CLEANING then
    state.cleanupMs = averageWith(state.cleanupMs, task)
    return endCleanup(queue, task)
  end
  state.taskMs, state.failures = averageWith(state.taskMs, task), 0
  if task.unit and findUnit(queue, task.unit).failures then updateUnit(queue, task.unit, { failures = false }) end
  grant(queue, task)
end

ops.finish = edit(function(queue, title, who, fence, outcome, why, stillRunning)
  local task = runningTask(queue, title, who, fence)
  if not task then return end
  if stillRunning and mustSettle(queue, task) then
    local isLast = outcome == 'failed' and task.stage == PREPARING and not hasAttemptsLeft(task)
    if isLast then failTurn(queue, task, why, false) end
  elseif task.stage == SETTLING then
    if outcome == 'unstarted' and task.attempt == 1 then endCleanup(queue, task) else makeDirty(queue, task) end
  elseif outcome == 'done' then
    succeed(queue, task)
  elseif outcome == 'unstarted' then
    retry(queue, task, { attempt = task.attempt - 1 })
  else
    failAttempt(queue, task, outcome == 'lost', why)
  end
end)

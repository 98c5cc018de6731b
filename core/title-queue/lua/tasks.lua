-- What task runners do. A task is known by the fence of its slot, and is taken for dead unless it is prolonged.

-- The weight of the newest task in the average.
local SMOOTHING = 0.25

local function preparing(title, user, fence)
  local turn = current(title, user)
  return turn and turn.stage == PREPARING and turn.fence == fence and turn
end

ops.start = step(function(fence, ttl, attempts, pauseAfter, concurrency)
  local name = not state.paused and call('ZRANGE', keys.ready, '0', '0')[1]
  if not name then return end
  local turn = findByName(name)
  stopIdling(turn)
  update(turn, {
    stage = PREPARING, attempt = turn.attempt + 1, attempts = attempts, pauseAfter = pauseAfter, fence = fence, since = now, deadline = now + ttl
  })
  state.concurrency = concurrency
  moved(turn.title)
  return { titleId = turn.title, userId = turn.user, data = call('HGET', keys.data, name) or '', attempt = turn.attempt }
end)

ops.prolong = step(function(title, user, fence, ttl)
  local turn = preparing(title, user, fence)
  if not turn then return false end
  update(turn, { deadline = math.max(turn.deadline, now + ttl) })
  return true
end)

ops.finish = step(function(title, user, fence, outcome)
  local turn = preparing(title, user, fence)
  if not turn then return end
  if outcome == 'done' then
    local took = math.max(1, now - turn.since)
    state.taskMs = state.taskMs == 0 and took or math.floor(state.taskMs + (took - state.taskMs) * SMOOTHING + 0.5)
    state.failures = 0
    grant(turn)
  elseif outcome == 'unstarted' then
    turn.attempt = turn.attempt - 1
    makeReady(turn, turn.order)
    keepTurn(turn)
  else
    failAttempt(turn, outcome == 'lost')
  end
end)

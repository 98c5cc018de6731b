-- What users and operators do. Each operation's arguments and result are those of its namesake in backend.ts.

local function sightOf(title, users)
  local views = {}
  for i, user in ipairs(users) do views[i] = viewOf(title, user, find(title, user)) end
  return { scene = sceneOf(title), turns = views }
end

local function hasTicket(turn, ticket)
  return turn and turn.ticket == toBytes(tonumber(ticket))
end

local function refusalOf(user, maxWaiters, maxPerUser)
  if full then return 'no-room' end
  if maxPerUser > 0 and call('ZLEXCOUNT', keys.turns, '[' .. user .. END, '(' .. user .. END .. END) >= maxPerUser then return 'too-many' end
  if state.waiting >= maxWaiters then return 'full' end
end

ops.request = step(function(title, user, data, hold, stretch, capacity, idleTimeout, needsTask, maxWaiters, maxPerUser, onlyNew)
  local turn = current(title, user)
  if turn then
    if onlyNew then return 'exists' end
    local endless = idleTimeout == 0 or turn.idleTimeout == 0
    if endless then stopIdling(turn) end
    amend(turn, { asks = turn.asks + 1, idleTimeout = endless and 0 or math.max(idleTimeout, turn.idleTimeout) })
  else
    local refusal = refusalOf(user, maxWaiters, maxPerUser)
    if refusal then return refusal end
    turn = {
      title = title, user = user, name = nameOf(title, user), ticket = toBytes(tonumber(nextFence())), stage = WAITING,
      hold = hold, stretch = stretch, capacity = capacity, idleTimeout = idleTimeout, needsTask = needsTask, asks = 1
    }
    if data ~= '' then call('HSET', keys.data, turn.name, data) end
    file(turn)
    report('queued', turn)
    advance(title)
  end
  return function() return sightOf(title, { user }) end
end)

-- Takes back one request whose caller was told that it failed. The turn stays if another request stands behind it.
ops.withdraw = step(function(title, user, ticket)
  local turn = current(title, user)
  if not hasTicket(turn, ticket) then return end
  if turn.asks > 1 then amend(turn, { asks = turn.asks - 1 }) else endTurn(turn, 'cancelled') end
end)

ops.look = step(function(title, users)
  for _, user in ipairs(users) do current(title, user) end
  return function() return sightOf(title, users) end
end)

ops.release = step(function(title, user, reason, fence, ticket)
  local turn = current(title, user)
  if not turn or (fence and (turn.stage ~= GRANTED or turn.fence ~= fence)) or (ticket and not hasTicket(turn, ticket)) then return 'none' end
  local result = turn.stage == GRANTED and 'released' or 'cancelled'
  endTurn(turn, reason or result)
  return result
end)

ops.extend = step(function(title, user, by, fence, expiresAt)
  local turn = current(title, user)
  if not turn or turn.stage ~= GRANTED or (fence and turn.fence ~= fence) then return end
  if expiresAt and turn.deadline > expiresAt then return 'already-extended' end
  local deadline = math.min(turn.deadline + (by or turn.hold), turn.since + turn.hold + turn.stretch)
  if deadline > turn.deadline then
    update(turn, { deadline = deadline })
    moved(title)
  end
  return { now = now, fence = digits(turn.fence), expiresAt = deadline }
end)

ops.setPaused = step(function(paused)
  news.changed = paused ~= (state.paused or false) or news.changed
  state.paused = paused or nil
  if not paused then state.failures = 0 end
  unstall()
end)

ops.tick = step(function() news.reminds = true end)

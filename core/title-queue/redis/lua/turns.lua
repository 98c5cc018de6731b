-- What users do. Each operation's arguments and result are those of its namesake in backend.ts.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ./format.lua
-- include ./indexes.lua
-- include ./moves.lua
-- include ./notes.lua
-- include ./snapshot.lua
-- include ./stages.lua
-- include ./edit.lua
-- include ./titles.lua

-- `known` is the one turn that is asked for, if the caller has it as it is stored.
local function lineSnapshotOf(queue, title, whos, byUser, known)
  local views = {}
  for i, who in ipairs(whos) do views[i] = viewOf(queue.keys, title, who, byUser, known) end
  return { title = withLaterSeats(queue.keys, title, titleStateOf(queue, title), views), turns = views }
end

local function hasSerial(turn, serial)
  return turn and turn.serial == toBytes(tonumber(serial))
end

local function countTurnsOf(queue, user)
  local turns, withId = queue.keys.turns, ' ' .. #user .. ':' .. user
  return call('ZLEXCOUNT', turns, '[' .. user .. END, '(' .. user .. END .. END)
    + call('ZLEXCOUNT', turns, '[' .. withId, '(' .. withId .. END)
end

-- `allowed` is `Limits.title`.
local function takesTurns(queue, title, allowed, hasListedUnits)
  if not allowed then return hasListedUnits or not isRetired(queue, title) end
  return allowed == 'any' or allowed == standingOf(queue, title)
end

local function refusalOf(queue, title, who, maxWaiters, maxPerUser)
  if isFull() then return { refused = 'no-room' } end
  local cooldown = queue.state.rules.cooldown
  if cooldown then
    local name = cooldownName(title, who)
    local _, ends = recall(queue.keys, name)
    if ends and ends > now + cooldown then
      -- The cooldown began while Redis's clock was ahead, or under a longer option.
      remember(queue, name, 'cooldown', cooldown)
    end
    if ends then return { refused = 'cooldown', retryAfterMs = math.min(ends - now, cooldown) } end
  end
  if maxPerUser > 0 and countTurnsOf(queue, userOf(who)) >= maxPerUser then return { refused = 'too-many' } end
  if queue.state.waiting >= maxWaiters then return { refused = 'full' } end
end

-- A newcomer at the end of a line moves nobody.
local function enqueue(queue, turn, data)
  local keys, state = queue.keys, queue.state
  turn.name, turn.serial = nameOf(turn.title, turn.who), toBytes(tonumber(nextFence()))
  turn.needsCleanup = state.rules.cleanup or nil
  if data ~= '' then call('HSET', keys.data, turn.name, data) end
  addTurn(queue, turn)
  if not state.plain and call('ZLEXCOUNT', keys.lines, '(' .. entryOf(turn), '(' .. turn.title .. END .. LAST) > 0 then
    noteMove(queue, turn)
  end
  noteChange(queue, 'queued', turn)
  advance(queue, turn.title)
end

local function askAgain(queue, turn, idleTimeout, priority, stopTimeout)
  local endless = idleTimeout == 0 or turn.idleTimeout == 0
  if endless and turn.stage ~= GRANTED then stopIdleTime(queue.keys, turn) end
  local longer = endless and 0 or math.max(idleTimeout, turn.idleTimeout)
  local fields = { requests = turn.requests + 1, idleTimeout = longer }
  if stopTimeout > (turn.stopTimeout or 0) then fields.stopTimeout = stopTimeout end
  local rises = priority > (turn.priority or 0)
  if rises then fields.priority = priority ~= 0 and priority end
  updateTurn(queue, turn, fields)
  if not rises or turn.stage ~= WAITING then return end
  queue.state.reorderings = queue.state.reorderings + 1
  noteMove(queue, turn)
  advance(queue, turn.title)
end

-- After the title and who come the `TurnSettings` and the `Limits` of backend.ts. They are passed by position, because
-- tables with names cost a request about 3% more CPU.
ops.request = edit(function(queue, title, who, data, hold, stretch, capacity, idleTimeout, needsTask, priority,
                            stopTimeout, maxWaiters, maxPerUser, onlyNew, units, allowed)
  local conflict = units and rare().listUnits(queue, title, unpack(units))
  if conflict then return conflict end
  local turn = currentTurn(queue, title, who)
  if turn then
    if onlyNew then return { refused = 'exists' } end
    askAgain(queue, turn, idleTimeout, priority, stopTimeout)
  else
    if not takesTurns(queue, title, allowed, units) then return { refused = 'unknown-title' } end
    local refusal = refusalOf(queue, title, who, maxWaiters, maxPerUser)
    if refusal then return refusal end
    turn = {
      title = title, who = who, stage = WAITING, hold = hold, stretch = stretch, capacity = capacity,
      idleTimeout = idleTimeout, needsTask = needsTask, requests = 1, priority = priority ~= 0 and priority or nil
    }
    if stopTimeout > 0 then turn.stopTimeout = stopTimeout end
    enqueue(queue, turn, data)
  end
  -- If nothing has moved, the turn is as it was written here, and need not be read again.
  return function() return lineSnapshotOf(queue, title, { who }, true, not queue.news.moved and turn) end
end)

-- Takes back one request whose caller was told that it failed. The turn stays if another request stands behind it.
ops.undoRequest = edit(function(queue, title, who, serial)
  local turn = currentTurn(queue, title, who)
  if not hasSerial(turn, serial) then return end
  if turn.requests == 1 then return endTurn(queue, turn, 'cancelled', turn.stage == GRANTED) end
  updateTurn(queue, turn, { requests = turn.requests - 1 })
end)

ops.look = edit(function(queue, title, whos, byUser)
  for _, who in ipairs(whos) do currentTurn(queue, title, who) end
  return function() return lineSnapshotOf(queue, title, whos, byUser) end
end)

-- Gives the cleanup that waits for this holder to stop, if there is one.
local function findStopping(queue, title, who, fence, serial)
  local cleanup = fence and find(queue.keys, title, cleanupAfter(fence))
    or serial and findBySerial(queue.keys, title, SEATS, toBytes(tonumber(serial)))
  return cleanup and cleanup.stage == STOPPING and cleanup.owner == who and cleanup
end

ops.release = edit(function(queue, title, who, reason, fence, serial, stopped, requestedAt)
  local turn = currentTurn(queue, title, who)
  local held = turn and turn.stage == GRANTED
  if requestedAt and turn and (held or timeOf(turn.serial) ~= requestedAt) then return 'none' end
  if not turn or (serial and not hasSerial(turn, serial)) or (fence and not (held and turn.fence == fence)) then
    local cleanup = stopped and findStopping(queue, title, who, fence, serial)
    if cleanup then endStopping(queue, cleanup) end
    return 'none'
  end
  local result = held and 'released' or 'cancelled'
  endTurn(queue, turn, reason or result, held and stopped)
  return result
end)

ops.extend = edit(function(queue, title, who, by, fence, expiresAt)
  local turn = currentTurn(queue, title, who)
  if not turn or turn.stage ~= GRANTED or (fence and turn.fence ~= fence) then return end
  restartIdleTime(queue.keys, turn)
  if expiresAt and turn.deadline > expiresAt then return 'already-extended' end
  local deadline = math.min(turn.deadline + (by or turn.hold), turn.since + turn.hold + turn.stretch)
  if deadline > turn.deadline then
    updateTurn(queue, turn, { deadline = deadline })
    noteMove(queue, turn)
  end
  return { now = now, hold = holdViewOf(queue.keys, turn) }
end)

ops.tick = edit(function(queue) queue.news.reminds = true end)

-- Describes turns and their title, in the shapes of `Sight` in backend.ts.

local STAGES = { [WAITING] = 'waiting', [READY] = 'ready', [PREPARING] = 'preparing', [GRANTED] = 'granted' }
local SEATS_SHOWN = 16
local REMEMBER_MS = 600000

-- Restarts the idle time of a turn that waits. This runs without a receipt too, so it gets past a full Redis by itself.
local function keepTurn(turn)
  if turn.idleTimeout == 0 or turn.stage > READY then return end
  local member, deadline = turn.title .. END .. turn.ticket, now + turn.idleTimeout
  if type(redis.pcall('ZADD', keys.idle, deadline, member)) == 'table' then
    call('ZREM', keys.idle, member)
    call('ZADD', keys.idle, deadline, member)
  end
end

local function markOf(turn)
  if turn.stage == READY then return call('ZRANK', keys.ready, turn.name) end
  return turn.since or 0
end

local function seatOf(title, entry)
  local user, _, deadline = readEntry(title, entry)
  if deadline then return { stage = 'granted', userId = user, mark = deadline } end
  local turn = find(title, user)
  return { stage = STAGES[turn.stage], mark = markOf(turn), hold = turn.hold }
end

local function sceneOf(title)
  local from, to = sections(title, 'h', 'w')
  local entries = call('ZRANGEBYLEX', keys.lines, from, to, 'LIMIT', 0, SEATS_SHOWN + 1)
  local scene = { now = now, version = state.version, seated = #entries, admitted = 0 }
  if #entries > SEATS_SHOWN then entries[#entries] = call('ZREVRANGEBYLEX', keys.lines, to, from, 'LIMIT', '0', '1')[1] end

  for i, entry in ipairs(entries) do
    scene.seats = scene.seats or {}
    scene.seats[i] = seatOf(title, entry)
    if scene.seats[i].hold then scene.admitted = scene.admitted + 1 end
  end
  if #entries > SEATS_SHOWN then
    scene.seated = countEntries(title, 'h', 'w')
    scene.admitted = countEntries(title, 'r', 'w')
  end
  if state.taskMs > 0 then
    scene.pace = {
      taskMs = state.taskMs, concurrency = state.concurrency, ready = state.ready,
      seated = state.seated, started = state.started[1] and state.started, backlogs = next(state.backlogs) and {}
    }
    for _, backlog in pairs(state.backlogs) do table.insert(scene.pace.backlogs, backlog) end
  end
  return scene
end

local function noTurnView(name)
  local reason, remembered = string.match(call('HGET', keys.reasons, name) or '', '(%a+) (%d+)')
  if not reason or tonumber(remembered) <= now then return { stage = 'none', reason = 'not-requested' } end
  return { stage = 'none', reason = reason, endedAt = tonumber(remembered) - REMEMBER_MS }
end

-- Looking at a turn counts as its user's check.
local function viewOf(title, user, turn)
  if not turn then return noTurnView(nameOf(title, user)) end
  local ticket = digits(fromBytes(turn.ticket))
  if turn.stage == GRANTED then return { stage = 'granted', ticket = ticket, fence = digits(turn.fence), expiresAt = turn.deadline } end
  keepTurn(turn)
  return {
    stage = STAGES[turn.stage], ticket = ticket, mark = markOf(turn),
    position = call('ZLEXCOUNT', keys.lines, '[' .. title .. END .. 'r', '[' .. entryOf(turn)),
    hold = turn.hold, capacity = turn.capacity, needsTask = turn.needsTask, idleTimeout = turn.idleTimeout
  }
end

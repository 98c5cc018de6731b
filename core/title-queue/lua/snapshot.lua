-- Describes turns and their title, in the shapes of `LineSnapshot` in backend.ts.
-- include ../../store/redis/lua/prelude.lua
-- include ./format.lua

local STAGES = { [WAITING] = 'waiting', [READY] = 'ready', [PREPARING] = 'preparing', [GRANTED] = 'granted' }
local SEATS_SHOWN = 16

local function seatOf(keys, title, entry)
  local user, _, deadline = readEntry(title, entry)
  if deadline then return { stage = 'granted', userId = user, expiresAt = deadline } end
  local turn = find(keys, title, user)
  if turn.stage == PREPARING then return { stage = 'preparing', startedAt = turn.since, hold = turn.hold } end
  return { stage = 'ready', readyRank = call('ZRANK', keys.ready, turn.name), hold = turn.hold }
end

local function titleStateOf(queue, title)
  local keys, state = queue.keys, queue.state
  local from, to = sections(title, 'h', 'w')
  local entries = call('ZRANGEBYLEX', keys.lines, from, to, 'LIMIT', 0, SEATS_SHOWN + 1)
  local shown = { now = now, version = state.version, seated = #entries, admitted = 0 }
  if #entries > SEATS_SHOWN then
    entries[#entries] = call('ZREVRANGEBYLEX', keys.lines, to, from, 'LIMIT', '0', '1')[1]
  end

  for i, entry in ipairs(entries) do
    shown.seats = shown.seats or {}
    shown.seats[i] = seatOf(keys, title, entry)
    if shown.seats[i].stage ~= 'granted' then shown.admitted = shown.admitted + 1 end
  end
  if #entries > SEATS_SHOWN then
    shown.seated = countEntries(keys, title, 'h', 'w')
    shown.admitted = countEntries(keys, title, 'r', 'w')
  end
  if state.taskMs > 0 then
    shown.pace = {
      taskMs = state.taskMs, concurrency = state.concurrency, ready = state.ready,
      seated = state.seated, started = state.started[1] and state.started, backlogs = next(state.backlogs) and {}
    }
    for _, backlog in pairs(state.backlogs) do table.insert(shown.pace.backlogs, backlog) end
  end
  return shown
end

local function noTurnView(keys, name)
  local reason, keptUntil = string.match(call('HGET', keys.reasons, name) or '', '(%a+) (%d+)')
  if not reason or tonumber(keptUntil) <= now then return { stage = 'none', reason = 'not-requested' } end
  return { stage = 'none', reason = reason, endedAt = tonumber(keptUntil) - REMEMBER_MS }
end

-- Looking at a turn counts as its user's check.
local function viewOf(keys, title, user)
  local turn = find(keys, title, user)
  if not turn then return noTurnView(keys, nameOf(title, user)) end
  local serial = digits(fromBytes(turn.serial))
  if turn.stage == GRANTED then
    return { stage = 'granted', serial = serial, fence = digits(turn.fence), expiresAt = turn.deadline }
  end
  restartIdleTime(keys, turn)
  local view = {
    stage = STAGES[turn.stage], serial = serial,
    position = call('ZLEXCOUNT', keys.lines, '[' .. title .. END .. 'r', '[' .. entryOf(turn)),
    hold = turn.hold, capacity = turn.capacity, needsTask = turn.needsTask, idleTimeout = turn.idleTimeout
  }
  if turn.stage == READY then view.readyRank = call('ZRANK', keys.ready, turn.name) end
  if turn.stage == PREPARING then view.startedAt = turn.since end
  return view
end

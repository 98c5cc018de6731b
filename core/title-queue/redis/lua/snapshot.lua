-- Describes turns and their title, in the shapes of `LineSnapshot` in backend.ts.
-- include ../../../store/redis/lua/prelude.lua
-- include ./format.lua
-- include ./stages.lua

-- One more seat is read than is shown. That number is text, since Redis is slow to print a number.
local SEATS_SHOWN, SEATS_READ = 16, '17'
local LATER_SEATS_SHOWN = 128

-- Adds the fields of `TaskProgress` to `view`.
local function withProgress(keys, turn, view)
  local stage = STAGES[turn.stage]
  view.stage = stage.name
  if stage.wantsSlot then view.readyRank = call('ZRANK', keys.ready, turn.name) end
  if stage.hasSlot then view.startedAt = turn.since end
  return view
end

local function seatOf(keys, title, entry)
  local who, _, deadline = readEntry(title, entry)
  if deadline then return { stage = 'granted', who = who, expiresAt = deadline } end
  local turn = find(keys, title, who)
  return withProgress(keys, turn, { hold = turn.hold })
end

local function paceOf(state)
  local pace = {
    taskMs = state.taskMs, cleanupMs = state.rules.cleanup and state.cleanupMs or nil,
    concurrency = state.concurrency, ready = state.ready + state.dirty, seated = state.seated,
    started = state.started[1] and state.started, backlogs = next(state.backlogs) and {},
    unservedSince = state.unservedSince
  }
  for _, backlog in pairs(state.backlogs) do table.insert(pace.backlogs, backlog) end
  return pace
end

local function titleStateOf(queue, title)
  local keys, state, settings = queue.keys, queue.state, settingsOf(queue, title)
  local entries = firstEntries(keys, title, SEATS, WAITERS, SEATS_READ)
  local shown = {
    now = now, version = state.version, reorderings = state.reorderings, seated = #entries, admitted = 0,
    capacity = capacityOf(settings), paused = (state.paused or settings.paused) and true
  }
  if #entries > SEATS_SHOWN then
    local from, to = sections(title, SEATS, WAITERS)
    entries[#entries] = call('ZREVRANGEBYLEX', keys.lines, to, from, 'LIMIT', '0', '1')[1]
  end

  for i, entry in ipairs(entries) do
    local seat = seatOf(keys, title, entry)
    shown.seats = shown.seats or {}
    shown.seats[i] = seat
    if seat.stage == 'ready' or seat.stage == 'preparing' then shown.admitted = shown.admitted + 1 end
  end
  if #entries > SEATS_SHOWN then
    shown.seated = countEntries(keys, title, SEATS, WAITERS)
    shown.admitted = countEntries(keys, title, ADMITTED, WAITERS)
  end
  local hasTasks = state.taskMs + state.ready + state.dirty > 0 or state.started[1] or next(state.backlogs)
  if hasTasks or state.rules.cleanup then shown.pace = paceOf(state) end
  return shown
end

-- Adds the seats that the waiting turns among `views` will get, as `laterSeatsFor` in estimates.ts chooses them.
local function withLaterSeats(keys, title, shown, views)
  if shown.seated <= SEATS_SHOWN then return shown end
  local least, most, capacity = math.huge, -1, shown.capacity
  for _, view in ipairs(views) do
    if view.stage == 'waiting' then
      local ahead = view.position - 1 - shown.admitted
      least, most, capacity = math.min(least, ahead), math.max(most, ahead), math.max(1, capacity or view.capacity)
    end
  end
  if most < 0 then return shown end
  if math.floor(least / capacity) ~= math.floor(most / capacity) then least, most = 0, capacity - 1 end
  local first = math.max(SEATS_SHOWN, shown.seated - capacity + least % capacity)
  local span = shown.seated - capacity + most % capacity - first
  if span < 0 then return shown end

  local rank = call('ZLEXCOUNT', keys.lines, '-', '(' .. title .. END .. SEATS)
  local copy, steps = { laterSeats = {} }, math.min(span, LATER_SEATS_SHOWN - 1)
  for field, value in pairs(shown) do copy[field] = value end
  for step = 0, steps do
    local index = first + math.floor(span * step / math.max(1, steps))
    local entry = call('ZRANGE', keys.lines, rank + index, rank + index)[1]
    copy.laterSeats[step + 1] = { index, seatOf(keys, title, entry) }
  end
  return copy
end

-- Gives what `remember` in moves.lua has kept, and until when.
local function recall(keys, name)
  local word, keptUntil = string.match(call('HGET', keys.reasons, name) or '', '^(.*) (%d+)$')
  if word and tonumber(keptUntil) > now then return word, tonumber(keptUntil) end
end

local function holdViewOf(keys, turn)
  local idleMember = idleMemberOf(turn)
  return {
    stage = 'granted', serial = digits(fromBytes(turn.serial)), fence = digits(turn.fence), expiresAt = turn.deadline,
    unit = turn.unit, stopTimeout = turn.stopTimeout,
    idle = idleMember and { timeout = turn.holderIdleTimeout, at = tonumber(call('ZSCORE', keys.idle, idleMember)) }
  }
end

-- Any look keeps a waiting turn from going idle, but only one `byUser` does so for a holder.
local function viewOf(keys, title, who, byUser, known)
  local turn = known or find(keys, title, who)
  if not turn then
    local reason, keptUntil = recall(keys, nameOf(title, who))
    return { stage = 'none', reason = reason or 'not-requested', endedAt = reason and keptUntil - REMEMBER_MS }
  end
  if byUser or turn.stage ~= GRANTED then restartIdleTime(keys, turn) end
  if turn.stage == GRANTED then return holdViewOf(keys, turn) end
  return withProgress(keys, turn, {
    serial = digits(fromBytes(turn.serial)), priority = turn.priority, position = positionOf(keys, turn),
    hold = turn.hold, capacity = turn.capacity, needsTask = turn.needsTask, idleTimeout = turn.idleTimeout
  })
end

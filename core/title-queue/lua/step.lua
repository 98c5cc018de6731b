-- What surrounds every operation that changes a queue: first what has come due, and afterwards the news.

local SWEEP_LIMIT = 64
local UNATTENDED_MS = 2000
-- A boot this soon after the last step starts no grace, unless a deadline fell in between.
local SHORT_BREAK_MS = 1000
-- How long the other instances have to say that they were serving, and so revoke a grace.
local REVOCABLE_MS = 1000

local function dueIn(key)
  return ipairs(call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, SWEEP_LIMIT))
end

local function findIdle(member)
  local title, ticket = string.sub(member, 1, -9), string.sub(member, -7)
  for _, section in ipairs({ 'w', 'r' }) do
    local from, to = sections(title, section .. ticket, section .. ticket .. END)
    local entry = call('ZRANGEBYLEX', keys.lines, from, to, 'LIMIT', '0', '1')[1]
    if entry then return find(title, (readEntry(title, entry))) end
  end
end

local function unstall()
  if not state.stalled or state.paused then return end
  for _, title in ipairs(call('ZRANGE', keys.stalled, 0, SWEEP_LIMIT - 1)) do advance(title) end
  state.stalled = call('EXISTS', keys.stalled) == 1 or nil
end

-- Idle turns go first, so that a hold which ends in the same sweep does not pass to one of them.
local function sweep()
  for _, member in dueIn(keys.idle) do
    local turn = findIdle(member)
    if not turn then
      call('ZREM', keys.idle, member)
    elseif state.graceFrom + turn.idleTimeout > now then
      -- While the grace can be revoked, the turn is put off only until that is settled.
      local revocable = now < state.graceFrom + REVOCABLE_MS
      local grace = revocable and math.min(REVOCABLE_MS, turn.idleTimeout) or turn.idleTimeout
      call('ZADD', keys.idle, state.graceFrom + grace, member)
    else
      endTurn(turn, 'idle')
    end
  end
  for _, name in dueIn(keys.deadlines) do
    local turn = findByName(name)
    if turn then lapse(turn) else call('ZREM', keys.deadlines, name) end
  end
  unstall()
end

local function nextDue()
  if state.stalled and not state.paused then return now end
  local idle = tonumber(call('ZRANGE', keys.idle, '0', '0', 'WITHSCORES')[2])
  local deadline = tonumber(call('ZRANGE', keys.deadlines, '0', '0', 'WITHSCORES')[2])
  return idle and deadline and math.min(idle, deadline) or idle or deadline
end

local function saveState()
  state.due, state.seenAt = nextDue(), now
  if state.paused or state.waiting + state.seated > 0 then
    call('SET', keys.state, cjson.encode(state))
  elseif news.changed then
    call('SET', keys.state, cjson.encode(state), 'PX', REMEMBER_MS)
  end
end

-- Nobody is dropped as idle for one idle timeout after a time when no instance was serving. An instance that has just
-- booted or been cut off cannot tell whether others were there, since checks leave no mark on the state.
-- So it starts the grace and announces it, and any instance that was serving revokes it.
local function startGrace(absence)
  if state.due and now - math.max(state.due, state.seenAt) > UNATTENDED_MS then
    -- Any instance that was serving would have attended to the deadline.
    state.graceFrom = now
  elseif absence and state.graceFrom < now then
    local breakFrom = state.seenAt or 0
    local overdue = state.due and state.due <= now
    if absence == 'boot' and now - breakFrom <= SHORT_BREAK_MS and not overdue then return end
    if state.waiting > 0 then news.grace = { from = now, previous = state.graceFrom, breakFrom = breakFrom } end
    state.graceFrom = now
  end
end

-- Makes an operation of `body`, which may give a function that describes the queue once it has settled.
--
-- keys       the queue's, in the order of format.lua
-- arguments  the topic; 'boot' or 'outage' if the sender is just back from one, else false;
--            whether it wants the changes; then the arguments of `body`
-- reply      { news, changes, result }
local function step(body)
  return function(stateKey, turns, lines, idle, ready, reasons, deadlines, stalled, data, endings, backlogs,
                  topic, absence, wantsChanges, ...)
    keys = {
      state = stateKey, turns = turns, lines = lines, idle = idle, ready = ready, reasons = reasons,
      deadlines = deadlines, stalled = stalled, data = data, endings = endings, backlogs = backlogs
    }
    state = loadState(stateKey)
    news, changes, movedTitles, admissionsLeft = { from = sender }, wantsChanges and {}, {}, 2 * SWEEP_LIMIT

    startGrace(absence)
    if state.due and state.due <= now then sweep() end
    local result = body(...)
    if news.moved then state.version = nextFence() end
    if type(result) == 'function' then result = result() end
    saveState()

    news.at = digits(micros)
    news.dueIn = state.due and math.max(0, state.due - now)
    news.waiting = state.waiting
    news.startable = state.ready > 0 and not state.paused
    if news.changed or news.grace or (news.reminds and news.startable) then publish(topic, news) end
    return { news = news, changes = changes and changes[1] and changes or nil, result = result }
  end
end

-- Takes back an announced grace, unless it has been replaced or has become final.
ops.revokeGrace = step(function(from, previous)
  if state.graceFrom == from and now < from + REVOCABLE_MS then state.graceFrom = previous end
end)

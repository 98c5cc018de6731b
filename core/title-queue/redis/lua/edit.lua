-- What surrounds every operation that changes a queue: first what has come due, and afterwards the news.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ../../../store/redis/lua/messages.lua
-- include ./format.lua
-- include ./moves.lua

-- A batch sweeps a queue once, and does this much of each kind of work then. Its later edits get only a few admissions
-- of their own. So a backlog holds Redis no longer for a crowd of calls than for one.
local SWEEP_LIMIT = 32
-- A deadline that has been overdue for this long shows that no instance was serving.
local UNATTENDED_MS = 2000
-- A boot this soon after the last edit starts no grace, unless a deadline fell in between.
local SHORT_BREAK_MS = 1000
-- How long the other instances have to say that they were serving, and so revoke a grace.
local REVOCABLE_MS = 1000

local function dueIn(key)
  return ipairs(call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, SWEEP_LIMIT))
end

-- Gives the turn that a member of `idle` stands for. One that has no `i` entry is found by its serial.
local function findIdle(queue, member)
  local keys = queue.keys
  local title, serial = string.match(member, '^([^\255]+)\255(.*)')
  local who = call('HGET', keys.records, 'i' .. member)
  if who then return find(keys, title, who) end
  return findBySerial(keys, title, 'w', serial) or findBySerial(keys, title, 'r', serial)
end

-- Whether cleanups wait for a task that has been turned off since.
local function hasNeedlessCleanups(state)
  return state.dirty > 0 and not state.rules.cleanup
end

local function advanceStalled(queue)
  local keys, state = queue.keys, queue.state
  if not state.stalled or state.paused then return end
  for _, title in ipairs(call('ZRANGE', keys.stalled, 0, SWEEP_LIMIT - 1)) do advance(queue, title) end
  state.stalled = call('EXISTS', keys.stalled) == 1 or nil
end

-- Idle turns go first, so that a hold which ends in the same sweep does not pass to one of them.
local function sweep(queue)
  local keys, graceFrom = queue.keys, queue.state.graceFrom
  for _, member in dueIn(keys.idle) do
    local turn = findIdle(queue, member)
    local timeout = turn and select(2, idleMemberOf(turn))
    if not timeout then
      call('ZREM', keys.idle, member)
    elseif graceFrom + timeout > now then
      -- While the grace can be revoked, the turn is put off only until that is settled.
      local revocable = now < graceFrom + REVOCABLE_MS
      local grace = revocable and math.min(REVOCABLE_MS, timeout) or timeout
      call('ZADD', keys.idle, graceFrom + grace, member)
    else
      endTurn(queue, turn, 'idle')
    end
  end
  for _, name in dueIn(keys.deadlines) do
    local turn = findByName(keys, name)
    if turn then lapse(queue, turn) else call('ZREM', keys.deadlines, name) end
  end
  for _ = 1, SWEEP_LIMIT do
    if not hasNeedlessCleanups(queue.state) then break end
    endCleanup(queue, findByName(keys, call('ZRANGE', keys.ready, '0', '0')[1]))
  end
  advanceStalled(queue)
end

local function nextDue(keys, state)
  if state.repair or (state.stalled and not state.paused) or hasNeedlessCleanups(state) then return now end
  local idle = tonumber(call('ZRANGE', keys.idle, '0', '0', 'WITHSCORES')[2])
  local deadline = tonumber(call('ZRANGE', keys.deadlines, '0', '0', 'WITHSCORES')[2])
  return idle and deadline and math.min(idle, deadline) or idle or deadline
end

local function mustLast(keys, state)
  if state.waiting + state.seated > 0 or state.paused or state.repair or next(state.rules) then return true end
  return call('EXISTS', keys.records) == 1
end

-- A queue with nothing to remember expires. One that has never been used is not stored at all.
local function saveState(keys, state, changed)
  state.due, state.seenAt = nextDue(keys, state), now
  -- Even a nil that is assigned can make a table grow, so the rare fields are left alone where possible.
  if state.isNew then state.isNew = nil end
  if state.restUntil then state.due = state.due and math.max(state.due, state.restUntil) end
  local isUnserved = state.ready + state.dirty > 0 and not (state.paused or state.started[1])
  if isUnserved ~= (state.unservedSince ~= nil) then state.unservedSince = isUnserved and now or nil end
  if mustLast(keys, state) then return call('SET', keys.state, STATE_PREFIX .. cjson.encode(state)) end
  if state.plain and not changed then return end
  state.plain = true
  call('SET', keys.state, STATE_PREFIX .. cjson.encode(state), 'PX', REMEMBER_MS)
end

-- After a time when no instance was serving, there is a grace of one idle timeout in which nobody is dropped as idle.
-- An instance that is back from a boot or an outage cannot tell whether others were serving, since checks leave no
-- trace in the state. So it starts the grace and announces it, and any instance that was serving revokes it. An
-- instance that has refused checks under overload does not announce its grace, since the other instances were no help
-- to those users.
local function startGrace(state, news, backFrom)
  if backFrom == 'overload' then
    -- This differs from a grace that was announced in the same millisecond, and so is not revoked with it.
    state.graceFrom = state.graceFrom == now and now + 1 or math.max(state.graceFrom, now)
  elseif state.due and now - math.max(state.due, state.seenAt) > UNATTENDED_MS then
    state.graceFrom = now
  elseif backFrom and state.graceFrom < now then
    local breakFrom = state.seenAt or 0
    local overdue = state.due and state.due <= now
    if backFrom == 'boot' and now - breakFrom <= SHORT_BREAK_MS and not overdue then return end
    if state.waiting > 0 then news.grace = { from = now, previous = state.graceFrom, breakFrom = breakFrom } end
    state.graceFrom = now
  end
end

-- `given` is JSON of the sender's `Rules`, in backend.ts. Unless they `replace`, they only fill in what is missing.
local function applyRules(queue, given, replace)
  local state, rules = queue.state, cjson.decode(given)
  for name, value in pairs(rules) do
    if replace or state.rules[name] == nil then state.rules[name] = value end
  end
  if replace and rules.history ~= nil then call('PEXPIRE', queue.keys.events, rules.history or 0) end
end

-- The queues that this batch has edited, each as its last edit left it. No key can be lost while a script runs, so the
-- state is read only once, and the keys are counted only before a queue's first edit and after its last.
local edited = {}

function ops.afterBatch()
  for stateKey, queue in pairs(edited) do
    local state, counts = queue.state or loadState(stateKey), table.concat({ countKeys(queue.keys) })
    if counts ~= (state.keyCounts or '00') then
      state.keyCounts = counts
      saveState(queue.keys, state, true)
    end
  end
end

-- Gives whether the queue can be used. Until a repair has ended, each batch does one step of it and nothing else.
local function isSound(queue, isFirst)
  local keys, state = queue.keys, queue.state
  if isFirst then
    local trouble = troubleOf(keys, state)
    if trouble or state.repair then rare().repair(queue, trouble) end
  end
  if state.restUntil and state.restUntil <= now then state.restUntil = nil end
  if state.restUntil then queue.admissionsLeft = 0 end
  return not state.repair
end

-- Makes an operation of `body`, which gets the queue and its own arguments. It gives the result, or a function that
-- gives the result once the queue has its new version.
--
-- keys       the queue's, in the order of format.lua
-- arguments  the topic; 'boot', 'outage' or 'overload' if the sender is just back from one, else false;
--            whether it wants the changes; false, or the arguments of `applyRules`; then those of `body`
-- reply      { news, changes, replacedRules, result }, or { news, repairing } if `body` has not run
local function edit(body)
  return function(stateKey, turns, lines, idle, ready, reasons, records, deadlines, stalled, data, endings, backlogs,
                  events, topic, backFrom, wantsChanges, rules, ...)
    local keys = {
      state = stateKey, turns = turns, lines = lines, idle = idle, ready = ready, reasons = reasons, records = records,
      deadlines = deadlines, stalled = stalled, data = data, endings = endings, backlogs = backlogs, events = events
    }
    -- The news starts with room for its fields, since a table that grows is slow.
    local news = { from = sender, at = digits(micros), waiting = 0, startable = false, dueIn = nil }
    local last, changes = edited[stateKey], wantsChanges and {}
    local state = last and last.state or loadState(stateKey)
    -- If this edit fails, the next one starts from what is stored.
    if last then last.state = nil end
    local queue = {
      keys = keys, state = state, titles = {}, news = news, changes = changes, movedTitles = {},
      admissionsLeft = last and last.admissionsLeft + 2 or 2 * SWEEP_LIMIT
    }

    if rules then applyRules(queue, unpack(rules)) end
    local result
    if isSound(queue, not last) then
      startGrace(state, news, backFrom)
      if state.due and state.due <= now and not (last or state.restUntil) then sweep(queue) end
      result = body(queue, ...)
    end
    if news.moved then state.version = nextFence() end
    if type(result) == 'function' then result = result() end
    saveState(keys, state, news.changed)
    edited[stateKey] = queue

    news.dueIn = state.due and math.max(0, state.due - now)
    news.waiting = state.waiting
    if state.damagedAt then news.damagedAt = state.damagedAt end
    news.startable = state.ready > 0 and not state.paused
    news.cleanable = state.dirty > 0 and not state.paused or nil
    if news.changed or news.grace or (news.reminds and (news.startable or news.cleanable)) then publish(topic, news) end
    if state.repair then return { news = news, repairing = true } end
    return {
      news = news, changes = changes and changes[1] and changes or nil, replacedRules = rules and rules[2] or nil,
      result = result
    }
  end
end

-- Takes back an announced grace, unless it has been replaced or has become final.
ops.revokeGrace = edit(function(queue, from, previous)
  local state = queue.state
  if state.graceFrom == from and now < from + REVOCABLE_MS then state.graceFrom = previous end
end)

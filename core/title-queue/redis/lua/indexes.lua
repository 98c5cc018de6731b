-- Writes a turn, and keeps the indexes and counters of format.lua in step with it. memory/state.ts does so in memory.
-- include ../../../store/redis/lua/prelude.lua
-- include ./format.lua
-- include ./stages.lua

-- Lines whose depths differ by less than this may be summed up, so that a few sums cover any number of lines.
local DEPTH_RATIO = 1.25

local function sumBacklog(state, turns, seats, sign)
  if turns == 0 then return end
  local class = tostring(math.floor(math.log(math.ceil(turns / seats)) / math.log(DEPTH_RATIO)))
  local sum = state.backlogs[class] or { 0, 0 }
  sum[1], sum[2] = sum[1] + sign * turns, sum[2] + sign * seats
  state.backlogs[class] = sum[1] > 0 and sum or nil
end

local function countBacklog(queue, turn, sign)
  local key = queue.keys.backlogs
  local turns, seats = cmsgpack.unpack(call('HGET', key, turn.title) or cmsgpack.pack(0, 0))
  sumBacklog(queue.state, turns, seats, -1)
  turns = turns + sign
  seats = math.min(turns, math.max(1, capacityOf(settingsOf(queue, turn.title)) or turn.capacity))
  sumBacklog(queue.state, turns, seats, 1)
  if turns == 0 then call('HDEL', key, turn.title) else call('HSET', key, turn.title, cmsgpack.pack(turns, seats)) end
end

-- Adds the turn to the counters of its stage if `sign` is 1, and takes it out of them if it is -1.
local function countTurn(queue, turn, sign)
  local state, stage = queue.state, STAGES[turn.stage]
  if turn.stage == WAITING and (turn.needsTask or turn.needsCleanup) then countBacklog(queue, turn, sign) end
  if stage.inLine then state.waiting = state.waiting + sign end
  if stage.seated then state.seated = state.seated + sign end
  if turn.stage == READY then state.ready = state.ready + sign end
  if turn.stage == DIRTY then state.dirty = state.dirty + sign end
  if not stage.hasSlot then return end
  if sign > 0 then
    table.insert(state.started, turn.since)
    return table.sort(state.started)
  end
  for i, since in ipairs(state.started) do
    if since == turn.since then return table.remove(state.started, i) end
  end
end

local function addTurn(queue, turn)
  local keys, stage = queue.keys, STAGES[turn.stage]
  turn.record = encode(turn)
  if turn.priority then queue.state.plain = nil end
  call('ZADD', keys.turns, '0', turn.record)
  call('ZADD', keys.lines, '0', entryOf(turn))
  if stage.wantsSlot then call('ZADD', keys.ready, stage.isCleanup and turn.order - 2 ^ 53 or turn.order, turn.name) end
  if stage.lapses then call('ZADD', keys.deadlines, digits(turn.deadline), turn.name) end
  local idleMember = not isPlainWaiter(turn) and idleMemberOf(turn)
  if idleMember then call('HSET', keys.records, 'i' .. idleMember, turn.who) end
  countTurn(queue, turn, 1)
end

local function removeTurn(queue, turn)
  local keys, stage = queue.keys, STAGES[turn.stage]
  call('ZREM', keys.turns, turn.record)
  call('ZREM', keys.lines, entryOf(turn))
  if stage.wantsSlot then call('ZREM', keys.ready, turn.name) end
  if stage.lapses then call('ZREM', keys.deadlines, turn.name) end
  local idleMember = not isPlainWaiter(turn) and idleMemberOf(turn)
  if idleMember then call('HDEL', keys.records, 'i' .. idleMember) end
  countTurn(queue, turn, -1)
end

-- Changes a turn, and every change must go through here. An optional field is unset with `false`.
local function updateTurn(queue, turn, fields)
  removeTurn(queue, turn)
  for field, value in pairs(fields) do turn[field] = value or nil end
  addTurn(queue, turn)
end

local function stopIdleTime(keys, turn)
  local member = idleMemberOf(turn)
  if member then call('ZREM', keys.idle, member) end
end

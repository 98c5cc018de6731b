-- The steps of a turn's life. memory.ts has the same steps under the same names.

-- Lines whose depths differ by less than this may be summed up, so that a few sums cover any number of lines.
local DEPTH_RATIO = 1.25

-- What the current operation has to tell, and how many more turns it may admit.
local news, changes, movedTitles, admissionsLeft

local function append(list, item)
  list = list or {}
  list[#list + 1] = item
  return list
end

local function findByName(name)
  local user, title = string.match(name, '^([^\255]+)\255([^\255]+)')
  return find(title, user)
end

local function sumBacklog(turns, seats, sign)
  if turns == 0 then return end
  local class = tostring(math.floor(math.log(math.ceil(turns / seats)) / math.log(DEPTH_RATIO)))
  local sum = state.backlogs[class] or { 0, 0 }
  sum[1], sum[2] = sum[1] + sign * turns, sum[2] + sign * seats
  state.backlogs[class] = sum[1] > 0 and sum or nil
end

local function countBacklog(turn, step)
  local turns, seats = cmsgpack.unpack(call('HGET', keys.backlogs, turn.title) or cmsgpack.pack(0, 0))
  sumBacklog(turns, seats, -1)
  turns = turns + step
  seats = math.min(turns, turn.capacity)
  sumBacklog(turns, seats, 1)
  if turns == 0 then call('HDEL', keys.backlogs, turn.title) else call('HSET', keys.backlogs, turn.title, cmsgpack.pack(turns, seats)) end
end

local function tally(turn, step)
  if turn.stage == WAITING and turn.needsTask then countBacklog(turn, step) end
  if turn.stage ~= GRANTED then state.waiting = state.waiting + step end
  if turn.stage ~= WAITING then state.seated = state.seated + step end
  if turn.stage == READY then state.ready = state.ready + step end
  if turn.stage ~= PREPARING then return end
  if step > 0 then
    append(state.started, turn.since)
    return table.sort(state.started)
  end
  for i, since in ipairs(state.started) do
    if since == turn.since then return table.remove(state.started, i) end
  end
end

-- Every move of a turn happens between `unfile` and `file`, which keep all indexes and counters in step.
local function file(turn)
  turn.record = encode(turn)
  call('ZADD', keys.turns, '0', turn.record)
  call('ZADD', keys.lines, '0', entryOf(turn))
  if turn.stage == READY then call('ZADD', keys.ready, turn.order, turn.name) end
  if turn.stage > READY then call('ZADD', keys.deadlines, turn.deadline, turn.name) end
  tally(turn, 1)
end

local function unfile(turn)
  call('ZREM', keys.turns, turn.record)
  call('ZREM', keys.lines, entryOf(turn))
  if turn.stage == READY then call('ZREM', keys.ready, turn.name) end
  if turn.stage > READY then call('ZREM', keys.deadlines, turn.name) end
  tally(turn, -1)
end

local function update(turn, fields)
  unfile(turn)
  for field, value in pairs(fields) do turn[field] = value end
  file(turn)
end

-- For fields that no index or counter goes by.
local function amend(turn, fields)
  call('ZREM', keys.turns, turn.record)
  for field, value in pairs(fields) do turn[field] = value end
  turn.record = encode(turn)
  call('ZADD', keys.turns, '0', turn.record)
end

local function stopIdling(turn)
  if turn.stage <= READY then call('ZREM', keys.idle, turn.title .. END .. turn.ticket) end
end

-- Notes that the title's watchers have something new to see.
local function moved(title)
  news.changed = true
  if movedTitles[title] then return end
  movedTitles[title] = true
  news.moved = append(news.moved, title)
end

local function report(type, turn, reason)
  news.changed = true
  if not changes then return end
  local held = turn.stage == GRANTED
  append(changes, {
    type = type, userId = turn.user, titleId = turn.title, data = call('HGET', keys.data, turn.name) or '', reason = reason,
    fence = held and digits(turn.fence) or nil, expiresAt = held and not reason and turn.deadline or nil,
    at = now, since = held and reason and turn.since or math.floor(fromBytes(turn.ticket) / 1000)
  })
end

local function grant(turn)
  stopIdling(turn)
  update(turn, { stage = GRANTED, fence = tonumber(nextFence()), since = now, deadline = now + turn.hold })
  moved(turn.title)
  report('granted', turn)
  news.granted = true
end

local function makeReady(turn, order)
  update(turn, { stage = READY, order = order or tonumber(nextFence()) })
  moved(turn.title)
end

-- Admits the first in line for as long as the title has room.
local function advance(title)
  while true do
    local from, to = sections(title, 'w', 'x')
    local entry = call('ZRANGEBYLEX', keys.lines, from, to, 'LIMIT', '0', '1')[1]
    local turn = entry and find(title, (readEntry(title, entry)))
    if not turn or countEntries(title, 'h', 'w') >= turn.capacity then
      if state.stalled then call('ZREM', keys.stalled, title) end
      return
    end
    if admissionsLeft == 0 or (state.paused and not turn.needsTask) then
      call('ZADD', keys.stalled, 'NX', nextFence(), title)
      state.stalled = true
      return
    end
    admissionsLeft = admissionsLeft - 1
    if turn.needsTask then makeReady(turn) else grant(turn) end
  end
end

-- Each ending forgets up to two old ones, and the keys expire with the last, so no timer is needed.
local function remember(turn, reason)
  for _, name in ipairs(call('ZRANGEBYSCORE', keys.endings, '-inf', now, 'LIMIT', '0', '2')) do
    call('ZREM', keys.endings, name)
    call('HDEL', keys.reasons, name)
  end
  call('HSET', keys.reasons, turn.name, reason .. ' ' .. digits(now + REMEMBER_MS))
  call('ZADD', keys.endings, now + REMEMBER_MS, turn.name)
  call('PEXPIRE', keys.reasons, REMEMBER_MS)
  call('PEXPIRE', keys.endings, REMEMBER_MS)
end

local function endTurn(turn, reason)
  report('ended', turn, reason)
  if turn.stage == PREPARING then news.stopped = append(news.stopped, { fence = digits(turn.fence), reason = reason }) end
  stopIdling(turn)
  unfile(turn)
  call('HDEL', keys.data, turn.name)
  remember(turn, reason)
  moved(turn.title)
  advance(turn.title)
end

-- A task that failed tries again behind the other ready turns. One whose instance was lost keeps its place.
local function failAttempt(turn, lost)
  turn.died = turn.died or lost
  if turn.attempt < turn.attempts + (turn.died and 1 or 0) then
    makeReady(turn, lost and turn.order)
    return keepTurn(turn)
  end
  state.failures = state.failures + 1
  if turn.pauseAfter > 0 and state.failures >= turn.pauseAfter then state.paused = true end
  endTurn(turn, 'failed')
end

local function lapse(turn)
  if turn.stage == GRANTED then endTurn(turn, 'expired') else failAttempt(turn, true) end
end

-- The turn as it is now, even if the sweep has not got to it yet.
local function current(title, user)
  local turn = find(title, user)
  if not turn or turn.stage <= READY or turn.deadline > now then return turn end
  lapse(turn)
  return find(title, user)
end

-- The history of a queue. memory/events.ts has the same.
--
-- `events` is sorted by text. An event is `e`, its ID (a fence, as 7 bytes) and a `Change` in MessagePack with its
-- `number`, which counts the queue's events. `t` title `|` ID and `u` user `|` ID find it by those. A sorted set,
-- unlike a stream, needs no command that a server could refuse in the middle of an edit.
-- include ../../../store/redis/lua/prelude.lua
-- include ../../../store/redis/lua/fences.lua
-- include ./format.lua

local DEFAULT_MAX_HISTORY = 100000
-- Events that a consumer has yet to handle are kept up to this many times `maxHistory`.
local UNHANDLED_FACTOR = 10
-- A consumer's name is forgotten once it has been away for this much longer than events are kept.
local ABANDONED_MS = 604800000

local function maxHistoryOf(state)
  return state.rules.maxHistory or DEFAULT_MAX_HISTORY
end

-- The record `consumers` has for each name the `id` and the `number` of the last event that it has handled, its
-- `lastError`, and when it was last seen.
local function loadConsumers(queue)
  local stored = call('HGET', queue.keys.records, 'consumers')
  local consumers = stored and cmsgpack.unpack(stored) or {}
  for name, consumer in pairs(consumers) do
    if consumer.seenAt + queue.state.rules.history + ABANDONED_MS <= now then consumers[name] = nil end
  end
  return consumers
end

-- Whether every consumer has handled the event with this number. `state.handled` remembers how far that is known to
-- be so, which saves most calls the read.
local function isHandled(queue, number)
  local state = queue.state
  if number <= (state.handled or 0) then return true end
  state.handled = state.events
  for _, consumer in pairs(loadConsumers(queue)) do state.handled = math.min(state.handled, consumer.number) end
  return number <= state.handled
end

local function isSurplus(queue, event)
  local later, most = queue.state.events - event.number, maxHistoryOf(queue.state)
  return later >= most and (later >= UNHANDLED_FACTOR * most or isHandled(queue, event.number))
end

local function indexesOf(change, id)
  return 't' .. change.titleId .. END .. id, 'u' .. userOf(change.who) .. END .. id
end

local function decodeEvent(member)
  local event = cmsgpack.unpack(string.sub(member, 9))
  event.id = digits(fromBytes(string.sub(member, 2, 8)))
  return event
end

-- Forgets up to `most` events that are too old or too many. Gives whether that was all of them.
local function trimEvents(queue, most)
  local key, state = queue.keys.events, queue.state
  for _ = 1, most do
    local member = call('ZRANGE', key, '0', '0')[1]
    if not member or string.sub(member, 1, 1) ~= 'e' then return true end
    local event = cmsgpack.unpack(string.sub(member, 9))
    if event.at + state.rules.history > now and not isSurplus(queue, event) then return true end
    call('ZREM', key, member, indexesOf(event, string.sub(member, 2, 8)))
  end
  return false
end

local function addEvent(queue, change)
  local key, state, id = queue.keys.events, queue.state, toBytes(tonumber(nextFence()))
  state.events = state.events + 1
  change.number = state.events
  local byTitle, byUser = indexesOf(change, id)
  call('ZADD', key, '0', 'e' .. id .. cmsgpack.pack(change), '0', byTitle, '0', byUser)
  call('PEXPIRE', key, state.rules.history)
  change.number = nil
  trimEvents(queue, 2)
end

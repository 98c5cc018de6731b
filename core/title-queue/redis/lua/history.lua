-- Reads the events of events.lua, for operators and for consumers. Each operation gives 'off' if the queue keeps no
-- history, and 'again' if there was more to forget first than one call may.
-- include ../../../store/redis/lua/prelude.lua
-- include ./events.lua
-- include ./format.lua
-- include ./notes.lua
-- include ./edit.lua
-- include ./revisions.lua

local TRIM_LIMIT = 500

local function withHistory(body)
  return edit(function(queue, ...)
    if not queue.state.rules.history then return 'off' end
    if not trimEvents(queue, TRIM_LIMIT) then return 'again' end
    return body(queue, ...)
  end)
end

ops.history = withHistory(function(queue, title, user, before, limit)
  local key, events = queue.keys.events, nil
  local scope = user and 'u' .. user .. END or title and 't' .. title .. END or 'e'
  local last = '(' .. scope .. (before and toBytes(tonumber(before)) or END)
  for _, member in ipairs(call('ZREVRANGEBYLEX', key, last, '[' .. scope, 'LIMIT', '0', limit)) do
    if scope ~= 'e' then
      member = call('ZRANGEBYLEX', key, '[e' .. string.sub(member, -7), '(f', 'LIMIT', '0', '1')[1]
    end
    events = append(events, decodeEvent(member))
  end
  return { events = events }
end)

ops.notes = withHistory(notesOf)

local function following(consumer)
  return '[e' .. toBytes(consumer.id + 1), '(f'
end

-- The cursor goes by ID and never back, so neither a stale leader nor a failover can make it pass an event.
ops.consume = withHistory(function(queue, name, handledId, handledNumber, lastError, limit)
  local consumers, events = loadConsumers(queue), nil
  local consumer = consumers[name] or { id = 0 }
  if handledId and tonumber(handledId) > consumer.id then
    consumer.id, consumer.number, consumer.lastError = tonumber(handledId), handledNumber, nil
  end
  local from, to = following(consumer)
  for _, member in ipairs(call('ZRANGEBYLEX', queue.keys.events, from, to, 'LIMIT', '0', limit)) do
    events = append(events, decodeEvent(member))
  end
  local passed = events and events[1].number - 1 or queue.state.events
  local missed = math.max(0, passed - (consumer.number or passed))
  consumer.number, consumer.seenAt = passed, now
  consumer.lastError = events and (lastError or consumer.lastError) or nil
  consumers[name] = consumer
  queue.state.handled = queue.state.handled and math.min(queue.state.handled, passed)
  call('HSET', queue.keys.records, 'consumers', cmsgpack.pack(consumers))
  return { events = events, missed = missed }
end)

ops.consumers = withHistory(function(queue)
  local listed
  for name, consumer in pairs(loadConsumers(queue)) do
    local pending = call('ZLEXCOUNT', queue.keys.events, following(consumer))
    listed = append(listed, { name = name, pending = pending, lastError = consumer.lastError })
  end
  return { consumers = listed, maxHistory = maxHistoryOf(queue.state) }
end)

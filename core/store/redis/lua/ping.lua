-- Proves that Redis runs scripts and takes writes, looks whether it still has the suite's data, and can publish a
-- message to the instance that asks.
--
-- keys       the tag's marker: a hash of a random `id`, and `lostAt` if an earlier marker was lost
-- arguments  the ID that the instance saw last, or false; an ID for a new marker; then the instance, the topic and the
--            message, or nothing to send no message
-- reply      { full = whether Redis is out of memory, marker = `Marker` in data-loss.ts,
--            refusal = why it did not publish the message, if it did not }
-- include ./prelude.lua
-- include ./messages.lua

local DAY_MS = 86400000

local function checkMarker(key, knownId, newId)
  local id, lostAt = unpack(call('HMGET', key, 'id', 'lostAt'))
  if not id then
    id = newId
    call('HSET', key, 'id', id)
  end
  if knownId and knownId ~= id and not lostAt then
    lostAt = digits(now)
    call('HSET', key, 'lostAt', lostAt)
  end
  -- The marker outlasts any outage that a running app sits through.
  call('PEXPIRE', key, 30 * DAY_MS)
  return { id = id, lostAt = lostAt and now - lostAt < DAY_MS and tonumber(lostAt) or nil }
end

function ops.ping(key, knownId, newId, instance, topic, message)
  local marker = checkMarker(key, knownId, newId)
  local published = instance and publish(topic, message, instance)
  return { full = isFull(), marker = marker, refusal = type(published) == 'table' and published.err or nil }
end

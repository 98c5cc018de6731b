-- The instances that have been heard from lately: a sorted set of each one's JSON, by when that was.
-- include ./prelude.lua
-- include ./messages.lua

-- Gives the number of instances, and tells them all if it has `changed`.
local function count(key, life, changed)
  local instances = call('ZCOUNT', key, now - life, '+inf')
  if changed then publish('store:instances', instances) end
  return instances
end

-- keys       the set
-- arguments  the instance; for how long one counts as there
-- reply      the number of instances

function ops.announce(key, instance, life)
  local silent = call('ZRANGEBYSCORE', key, '-inf', now - life, 'LIMIT', '0', '100')
  if silent[1] then call('ZREM', key, unpack(silent)) end
  local isNew = call('ZADD', key, now, instance) == 1
  call('PEXPIRE', key, life)
  return count(key, life, isNew or silent[1])
end

function ops.leave(key, instance, life)
  return count(key, life, call('ZREM', key, instance) == 1)
end

-- reply  each instance and its time, in one flat list that starts with the time now

function ops.list(key, life)
  local reply = call('ZRANGEBYSCORE', key, now - life, '+inf', 'WITHSCORES')
  table.insert(reply, 1, now)
  return reply
end

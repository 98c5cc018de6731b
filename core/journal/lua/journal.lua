-- The journal is a sorted set of its entries, by their number. It never expires.
-- include ../../store/redis/lua/prelude.lua

local JOURNAL_LENGTH = 1000

function ops.add(key, text)
  local last = tonumber(call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2]) or 0
  call('ZADD', key, 'NX', last + 1, text)
  for _, old in ipairs(call('ZRANGE', key, '0', -JOURNAL_LENGTH - 1)) do call('ZREM', key, old) end
  return true
end

-- reply  each entry and its number, in one flat list that starts with false

function ops.read(key, before, limit)
  return { false, unpack(call('ZREVRANGEBYSCORE', key, before, '-inf', 'WITHSCORES', 'LIMIT', '0', limit)) }
end

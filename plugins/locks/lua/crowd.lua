-- How a lock is stored. It is one key, in one of two forms.
--
-- Alone: a string, the fence (16 digits) and the ticket of a sole exclusive holder, which expires with the lease.
-- Crowd: a sorted set with five indexes. A member is an index's letter and a ticket; each index has its own band of scores.
--
-- A ticket is "<token>:<permits>:<ttl>:<owner>".

local FENCES = { 'f' }         -- holders, with their fence negated
local HOLDS = { 'h', 0 }       -- holders, by when they lapse
local LIMITS = { 'p', 1e14 }   -- holders, by permits
local LINE = { 'w', 2e14 }     -- waiters, by arrival
local PULSES = { 'a', 3e14 }   -- waiters, by when they count as dead
local BAND = 1e14 - 1

local function terms(ticket)
  local permits, ttl = string.match(ticket, ':(%d+):(%d+):')
  return tonumber(permits), tonumber(ttl)
end

-- Gives the fence and the ticket if the lock has a holder alone. Unlike GET, MGET does not mind finding a crowd.
local function alone(key)
  local value = call('MGET', key)[1]
  if value then return string.sub(value, 1, 16), string.sub(value, 17) end
end

local function valueOf(key, index, ticket)
  local score = call('ZSCORE', key, index[1] .. ticket)
  return score and score - index[2]
end

local function countAbove(key, index, value)
  return call('ZCOUNT', key, index[2] + value + 1, index[2] + BAND)
end

local function entry(index, found)
  if found[1] then return found[2] - index[2], string.sub(found[1], 2) end
end

-- Gives the value and the ticket, of all entries or of those from `from` up.
local function lowest(key, index, from)
  return entry(index, call('ZRANGEBYSCORE', key, index[2] + (from or 0), index[2] + BAND, 'WITHSCORES', 'LIMIT', '0', '1'))
end

local function highest(key, index, upTo)
  return entry(index, call('ZREVRANGEBYSCORE', key, index[2] + (upTo or BAND), index[2], 'WITHSCORES', 'LIMIT', '0', '1'))
end

-- Gives when a holder's lease lapses, unless it has.
local function heldUntil(key, ticket)
  local expiry = valueOf(key, HOLDS, ticket)
  return expiry and expiry > now and expiry
end

local function fenceOf(key, ticket)
  return string.format('%.0f', -call('ZSCORE', key, FENCES[1] .. ticket))
end

local function addHolder(key, ticket, fence, expiry)
  call('ZADD', key, '-' .. fence, FENCES[1] .. ticket, expiry, HOLDS[1] .. ticket, LIMITS[2] + terms(ticket), LIMITS[1] .. ticket)
end

local function remove(key, ticket)
  return call('ZREM', key, FENCES[1] .. ticket, HOLDS[1] .. ticket, LIMITS[1] .. ticket, LINE[1] .. ticket, PULSES[1] .. ticket)
end

-- Lets the key live as long as anyone in it.
local function expireCrowd(key)
  local last = math.max(highest(key, HOLDS) or 0, highest(key, PULSES) or 0)
  if last > 0 then call('PEXPIREAT', key, last) end
end

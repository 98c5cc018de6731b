-- A lock with waiters, or with a holder that is not exclusive, is a sorted set with five indexes. A member is an index's
-- letter and a ticket, and each index has its own band of scores.

-- The bounds are also written out, since Redis is slow to print a number.
local FENCES = { letter = 'f' }                                                    -- holders, with their fence negated
local HOLDS = { letter = 'h', base = 0, from = '0', to = '(1e14' }                 -- holders, by when they lapse
local LIMITS = { letter = 'p', base = 1e14, from = '1e14', to = '(2e14' }          -- holders, by permits
local LINE = { letter = 'w', base = 2e14, from = '2e14', to = '(3e14' }            -- waiters, by arrival
local PULSES = { letter = 'a', base = 3e14, from = '3e14', to = '(4e14' }          -- waiters, by when they count as dead

local function score(index, value)
  return digits(index.base + value)
end

local function terms(ticket)
  local permits, ttl = string.match(ticket, ':(%d+):(%d+):')
  return tonumber(permits), tonumber(ttl)
end

-- Gives the ticket and the fence, if the lock is no crowd but has a holder alone.
local function holderAlone(key)
  local ticket, value = alone(key)
  return ticket, value and string.sub(value, 1, 16)
end

local function valueOf(key, index, ticket)
  local stored = call('ZSCORE', key, index.letter .. ticket)
  return stored and stored - index.base
end

-- Counts the entries above `value`, or all.
local function countAbove(key, index, value)
  return call('ZCOUNT', key, value and score(index, value + 1) or index.from, index.to)
end

-- Gives the ticket of a member, if it is one of that index.
local function ticketIn(index, member)
  return member and string.sub(member, 1, 1) == index.letter and string.sub(member, 2)
end

local function entry(index, found)
  if found[1] then return found[2] - index.base, string.sub(found[1], 2) end
end

-- Gives the value and the ticket, of all entries or of those from `from` up.
local function lowest(key, index, from)
  return entry(index, call('ZRANGEBYSCORE', key, from and score(index, from) or index.from, index.to, 'WITHSCORES', 'LIMIT', '0', '1'))
end

local function highest(key, index, upTo)
  return entry(index, call('ZREVRANGEBYSCORE', key, upTo and score(index, upTo) or index.to, index.from, 'WITHSCORES', 'LIMIT', '0', '1'))
end

-- Gives when a holder's lease lapses, unless it has.
local function heldUntil(key, ticket)
  local expiry = valueOf(key, HOLDS, ticket)
  return expiry and expiry > now and expiry
end

local function fenceOf(key, ticket)
  return digits(-call('ZSCORE', key, FENCES.letter .. ticket))
end

local function addHolder(key, ticket, fence, expiry)
  call('ZADD', key, '-' .. fence, FENCES.letter .. ticket, score(HOLDS, expiry), HOLDS.letter .. ticket, score(LIMITS, (terms(ticket))), LIMITS.letter .. ticket)
end

local function remove(key, ticket)
  return call('ZREM', key, FENCES.letter .. ticket, HOLDS.letter .. ticket, LIMITS.letter .. ticket, LINE.letter .. ticket, PULSES.letter .. ticket)
end

-- Lets the key live as long as anyone in it. `lastHold` is when the last holder lapses, if that is known.
local function expireCrowd(key, lastHold)
  local last = math.max(lastHold or highest(key, HOLDS) or 0, highest(key, PULSES) or 0)
  if last > 0 then call('PEXPIREAT', key, digits(last)) end
end

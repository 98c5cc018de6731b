-- How a contended lock is stored.
--
-- A lock with waiters, or with a holder that is not exclusive, is one sorted set that holds five indexes. A member is
-- an index's letter followed by a ticket. Each index has its own band of scores, and a score is the band's base plus
-- the entry's value.

-- include ../../store/redis/lua/prelude.lua

-- The bounds of each band are also written out as text, since Redis is slow to print a number.

-- Each holder's fence. It is negated, which puts it below all the bands.
local HOLDER_FENCE = { letter = 'f' }
-- When each holder's lease lapses.
local HOLDER_EXPIRY = { letter = 'h', base = 0, from = '0', to = '(1e14' }
-- How many holders each holder permits.
local HOLDER_PERMITS = { letter = 'p', base = 1e14, from = '1e14', to = '(1.5e14' }
-- Each waiter's place in line. The places of a priority count up from `-priority * PLACES_PER_PRIORITY`, and start
-- afresh whenever nobody of that priority waits.
local WAITER_PLACE = { letter = 'w', base = 2e14, from = '1.5e14', to = '(3e14' }
local PLACES_PER_PRIORITY = 4.9e10
-- When each waiter counts as dead, unless it shows a sign of life before then.
local WAITER_EXPIRY = { letter = 'a', base = 3e14, from = '3e14', to = '(4e14' }

local function score(index, value)
  return digits(index.base + value)
end

-- Gives the permits and the ttl that a ticket carries.
local function termsOf(ticket)
  local permits, ttl = string.match(ticket, ':(%d+):(%d+):')
  return tonumber(permits), tonumber(ttl)
end

-- Gives a ticket's value in an index, or false if it is not there.
local function valueOf(key, index, ticket)
  local stored = call('ZSCORE', key, index.letter .. ticket)
  return stored and stored - index.base
end

-- Counts the entries of an index whose value is above `value`, or all of them.
local function countAbove(key, index, value)
  return call('ZCOUNT', key, value and score(index, value + 1) or index.from, index.to)
end

local function firstEntry(command, key, index, start, stop)
  local found = call(command, key, start, stop, 'WITHSCORES', 'LIMIT', '0', '1')
  if found[1] then return found[2] - index.base, string.sub(found[1], 2) end
end

-- Gives the lowest value of an index and its ticket. With `from`, it looks only at values from there up.
local function lowest(key, index, from)
  return firstEntry('ZRANGEBYSCORE', key, index, from and score(index, from) or index.from, index.to)
end

-- Gives the highest value of an index and its ticket. With `upTo`, it looks only at values up to there.
local function highest(key, index, upTo)
  return firstEntry('ZREVRANGEBYSCORE', key, index, upTo and score(index, upTo) or index.to, index.from)
end

-- Says whether a ticket has a lease that has not lapsed, and gives its expiry if so.
local function heldUntil(key, ticket)
  local expiry = valueOf(key, HOLDER_EXPIRY, ticket)
  return expiry and expiry > now and expiry
end

local function fenceOf(key, ticket)
  return digits(-call('ZSCORE', key, HOLDER_FENCE.letter .. ticket))
end

local function addHolder(key, ticket, fence, expiry)
  local permits = termsOf(ticket)
  call('ZADD', key,
    '-' .. fence, HOLDER_FENCE.letter .. ticket,
    score(HOLDER_EXPIRY, expiry), HOLDER_EXPIRY.letter .. ticket,
    score(HOLDER_PERMITS, permits), HOLDER_PERMITS.letter .. ticket)
end

-- Takes a ticket out of every index, and gives the number of those that it was in.
local function removeTicket(key, ticket)
  return call('ZREM', key,
    HOLDER_FENCE.letter .. ticket, HOLDER_EXPIRY.letter .. ticket, HOLDER_PERMITS.letter .. ticket,
    WAITER_PLACE.letter .. ticket, WAITER_EXPIRY.letter .. ticket)
end

-- Makes the key expire with the last of its holders and waiters. `lastHold` is looked up unless it is given.
local function expireWithLast(key, lastHold)
  local last = math.max(lastHold or highest(key, HOLDER_EXPIRY) or 0, highest(key, WAITER_EXPIRY) or 0)
  if last > 0 then call('PEXPIREAT', key, digits(last)) end
end

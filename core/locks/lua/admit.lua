-- The admission rule, and the hand-off.

-- The most entries that one call drops, and the most that it lets in.
local MOST = 100

-- Drops the lapsed of one index. False if some may be left.
local function sweep(key, index)
  local lapsed = call('ZRANGEBYSCORE', key, index.from, score(index, now), 'LIMIT', '0', MOST)
  for _, member in ipairs(lapsed) do remove(key, string.sub(member, 2)) end
  return #lapsed < MOST
end

local function tell(ticket, grant)
  wake(ticket, 'lock:' .. string.sub(ticket, 1, 32), grant)
end

-- Each waiter watches the one before it, and the first watches the holders. Gives when the watched one lapses.
local function blockedUntil(key, ticket)
  local _, ahead = highest(key, LINE, valueOf(key, LINE, ticket) - 1)
  return ahead and valueOf(key, PULSES, ahead) or lowest(key, HOLDS) or now
end

-- For a waiter that has someone new to watch. It asks again by itself a third of its ttl after it was heard, and is
-- woken if that is too late. `pulse` and `blocked` are looked up unless given.
local function remind(key, ticket, pulse, blocked)
  local _, ttl = terms(ticket)
  if (blocked or blockedUntil(key, ticket)) < (pulse or valueOf(key, PULSES, ticket)) - ttl * 2 / 3 then tell(ticket) end
end

-- A waiter that was heard from just now gets its whole ttl from a release, and is told its fence and how long after
-- being heard it was let in. Any other may be dead, and so holds only for as long as its place would have lasted,
-- until it asks again. That way the delays that dead waiters cause do not add up. Gives when the hold lapses.
local function letIn(key, ticket, pulse, caller, released)
  local _, ttl = terms(ticket)
  local silence = now + ttl - pulse
  local vouched = ticket == caller or (released and silence <= ttl / 10)
  local fence, expiry = nextFence(), vouched and now + ttl or pulse
  mayGrantAgain = true
  addHolder(key, ticket, fence, expiry)
  call('ZREM', key, LINE.letter .. ticket, PULSES.letter .. ticket)
  if ticket ~= caller then tell(ticket, vouched and { fence, silence } or nil) end
  return expiry
end

-- Lets in waiters from the front while the holders, counting the newcomer, are within its permits and every holder's.
-- False if there is more to do than one call may.
local function admit(key, caller, released)
  local finished = sweep(key, HOLDS) and sweep(key, PULSES)
  local holders, limit = countAbove(key, HOLDS), lowest(key, LIMITS) or math.huge
  local admitted = 0
  local _, first = lowest(key, LINE)
  while first and finished do
    limit = math.min(limit, (terms(first)))
    if holders + admitted >= limit then break end
    letIn(key, first, valueOf(key, PULSES, first), caller, released)
    admitted = admitted + 1
    finished = admitted < MOST
    _, first = lowest(key, LINE)
  end
  expireCrowd(key)
  if first and first ~= caller then
    if not finished then tell(first) elseif released or admitted > 0 then remind(key, first) end
  end
  return finished
end

-- What a release and `admit` come to when a live sole holder leaves and a live exclusive waiter is first, in half the
-- commands, since the lock is idle meanwhile. In any other case it changes nothing and gives false.
local function passOn(key, ticket)
  local _, hold, _, front, behind = unpack(call('ZRANGE', key, '0', '4'))
  local first = hold == HOLDS.letter .. ticket and ticketIn(LINE, front)
  if not first or terms(first) ~= 1 then return false end

  local second = ticketIn(LINE, behind)
  local scores = call('ZMSCORE', key, hold, PULSES.letter .. first, PULSES.letter .. (second or first))
  local pulse, nextPulse = scores[2] - PULSES.base, scores[3] - PULSES.base
  if math.min(scores[1] - HOLDS.base, pulse, nextPulse) <= now then return false end

  remove(key, ticket)
  local expiry = letIn(key, first, pulse, nil, true)
  if second then remind(key, second, nextPulse, expiry) end
  expireCrowd(key, expiry)
  return true
end

-- Moves the line, then gives a waiter its fence, or how many milliseconds it may sleep.
local function answer(key, ticket)
  local finished = admit(key, ticket)
  if heldUntil(key, ticket) then return fenceOf(key, ticket) end
  return finished and blockedUntil(key, ticket) - now or 0
end

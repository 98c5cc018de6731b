-- The admission rule, and the hand-off.

-- The most entries that one call drops, and the most that it lets in.
local MOST = 100

-- Drops the lapsed of one index. False if some may be left.
local function sweep(key, index)
  local lapsed = call('ZRANGEBYSCORE', key, index[2], index[2] + now, 'LIMIT', '0', MOST)
  for _, member in ipairs(lapsed) do remove(key, string.sub(member, 2)) end
  return #lapsed < MOST
end

local function tell(ticket, grant)
  wake(ticket, 'lock:' .. string.sub(ticket, 1, 32), grant)
end

-- A waiter that was heard from just now gets its whole ttl from a release, and is told its fence and how long after
-- being heard it was let in. Any other may be dead, and so holds only for as long as its place would have lasted,
-- until it asks again. That way the delays that dead waiters cause do not add up.
local function letIn(key, counter, ticket, caller, released)
  local _, ttl = terms(ticket)
  local pulse = valueOf(key, PULSES, ticket)
  local silence = now + ttl - pulse
  local vouched = ticket == caller or (released and silence <= ttl / 10)
  local fence = nextFence(counter)
  addHolder(key, ticket, fence, vouched and now + ttl or pulse)
  call('ZREM', key, LINE[1] .. ticket, PULSES[1] .. ticket)
  if ticket ~= caller then tell(ticket, vouched and { fence, silence } or nil) end
end

-- Lets in waiters from the front while the holders, counting the newcomer, are within its permits and every holder's.
-- Gives the time at which the line can next move with no release, and who is first in it.
local function admit(key, counter, caller, released)
  local finished = sweep(key, HOLDS) and sweep(key, PULSES)
  local holders, limit = countAbove(key, HOLDS, 0), lowest(key, LIMITS) or math.huge
  local admitted = 0
  local _, first = lowest(key, LINE)
  while first and finished do
    limit = math.min(limit, (terms(first)))
    if holders + admitted >= limit then break end
    letIn(key, counter, first, caller, released)
    admitted = admitted + 1
    finished = admitted < MOST
    _, first = lowest(key, LINE)
  end
  expireCrowd(key)
  if not first then return end

  local movesAt = finished and lowest(key, HOLDS) or now
  -- The first in line asks again a third of its ttl after it was heard, and must hear of an earlier deadline.
  if first ~= caller and (released or admitted > 0) then
    local _, ttl = terms(first)
    if not finished or movesAt < valueOf(key, PULSES, first) - ttl * 2 / 3 then tell(first) end
  end
  return movesAt, first
end

-- Moves the line, then gives a waiter its fence, or how many milliseconds it may sleep.
local function answer(key, counter, ticket)
  local movesAt, first = admit(key, counter, ticket)
  if heldUntil(key, ticket) then return fenceOf(key, ticket) end
  -- While the first in line lives, it watches the holders for everyone.
  if first ~= ticket and movesAt > now then movesAt = math.max(movesAt, valueOf(key, PULSES, first)) end
  return movesAt - now
end

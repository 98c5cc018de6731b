-- What operators do with an ID: look at it, record how its work ended, or forget it.

-- include ../../store/redis/lua/prelude.lua
-- include ./entry.lua

-- Enough for the first line of an entry with hundreds of waiting instances, and the start of its outcome.
local HEAD_BYTES = '8192'

-- Tells how an ID stands, without reading a long outcome. Numbers are sent as strings, which cjson prints faster.
--
-- keys   the ID's entry
-- reply  false, or: its token; whether its claim stands; `keep`; when it expires; the first characters of its outcome

function ops.inspect(entry)
  local head = redis.pcall('GETRANGE', entry, '0', HEAD_BYTES)
  if type(head) == 'table' then error('GETRANGE is refused: ' .. head.err, 0) end
  local token, keep, outcomeStart = string.match(head, '^([^ ]+) [^ ]* (%d+) [^\n]*\n?(%u?[%l%[]?%w?%w?%w?)')
  if not token then return false end
  local life = call('PTTL', entry)
  return { token, life - keep > 0, keep, digits(now + life), outcomeStart }
end

-- Gives what `readEntry` does, if the ID is as `Expected` in backend.ts describes. An outcome is unknown if the claim
-- is over without one, or if the work timed out.
local function readExpected(entry, unknown, token)
  local holder, fingerprint, keep, waiters, length, text = readEntry(entry)
  if not holder or (token and holder ~= token) or ((unknown or token) and claimLeft(entry, keep) > 0) then return end
  if unknown and length > 0 and (length > 1 or outcomeOf(length, text) ~= 'T') then return end
  return holder, fingerprint, keep, waiters, length
end

-- Gives an ID an outcome, and a token that no claim has.
--
-- keys       the ID's entry
-- arguments  the members of `Expected`; the new token; the outcome
-- reply      false if the ID was not as expected

function ops.resolve(entry, unknown, expectedToken, token, outcome)
  local holder, fingerprint, keep = readExpected(entry, unknown, expectedToken)
  if not holder then return false end
  call('SET', entry, entryOf(token, fingerprint, keep, '', outcome), 'PX', keep)
  return true
end

-- Drops what is kept for an ID. Work that is running stays claimed.
--
-- keys       the ID's entry
-- arguments  the members of `Expected`
-- reply      whether anything was dropped

function ops.forget(entry, unknown, expectedToken)
  local holder, fingerprint, keep, waiters, length = readExpected(entry, unknown, expectedToken)
  if not holder then return false end
  local left = claimLeft(entry, keep)
  if left <= 0 then return call('DEL', entry) == 1 end
  if length == 0 then return false end
  call('SET', entry, entryOf(holder, fingerprint, '0', waiters, ''), 'PX', left)
  return true
end

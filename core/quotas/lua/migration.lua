-- Reads what version 1 stored in another form: two kinds of window, and the first in a line. `mayBeOld` in budgets.lua
-- decides when a window needs that, so a take in an open window pays nothing for it.

-- include ../../store/redis/lua/prelude.lua
-- include ../../locks/lua/uncontended.lua
-- include ../../locks/lua/contended.lua
-- include ./algorithms.lua
-- include ./stored.lua

-- The first waiter held the lock that is the line. It gets the place before all others of its priority, which was 0.
local function migrateLine(line)
  local holder = uncontendedHolder(line)
  local lapse = holder and now + call('PTTL', line)
  if holder then call('DEL', line) else lapse, holder = lowest(line, HOLDER_EXPIRY) end
  if not holder then return end
  removeTicket(line, holder)
  call('ZADD', line,
    score(WAITER_PLACE, 0), WAITER_PLACE.letter .. holder,
    score(WAITER_EXPIRY, lapse), WAITER_EXPIRY.letter .. holder)
  expireWithLast(line)
end

-- An unnamed fixed window was a hash in a key of its own, with `used`, `ends` and `id`. Gives its budget and its
-- window, if it is open. It stored neither its limit nor its length, but its ID starts with its opening time in
-- microseconds.
local function readOldWindow(oldKey)
  local used, ends, id = unpack(call('HMGET', oldKey, 'used', 'ends', 'id'))
  ends = used and tonumber(ends)
  if not ends or ends <= now then return end
  local openedAt = tonumber(string.match(id, '^(%d+)%d%d%d%.'))
  return 'fixed ' .. (ends - openedAt) .. ' ', { ends, id, 0, tonumber(used) }
end

-- A calendar's budget was named by its period, zone and anchor. Two spellings of one calendar add up.
local function renameOldCalendars(windows)
  local names = {}
  for budget, window in pairs(windows) do
    local period, name = string.match(budget, '^calendar (%a+),%S+ (.*)$')
    if period then names[budget] = 'calendar ' .. period .. '@' .. digits(window[ENDS]) .. ' ' .. name end
  end
  for old, new in pairs(names) do
    local window = windows[old]
    if windows[new] then window[USED] = min(window[USED] + windows[new][USED], MAX_SAFE_INTEGER) end
    windows[old], windows[new] = nil, window
  end
end

-- A window that was computed as "until midnight" ends close to it, by the delay of its call and the error of a clock.
local CLOSE_TO_PERIOD_END = 5000

-- Gives the window of a budget that `windows` lacks, if it is stored in an old form, and puts it among them. The old
-- unnamed window goes to the unnamed fixed window of its length, or to an unnamed calendar that ends when it does.
function ops.migrate(key, oldKey, windows, budget)
  if string.find(budget, '^calendar') then renameOldCalendars(windows) end
  local periodEnd = tonumber(string.match(budget, '^calendar %a+@(%d+) $'))
  if windows[budget] or not (periodEnd or string.find(budget, '^fixed %d+ $')) then return windows[budget] end

  local oldBudget, window = readOldWindow(oldKey)
  if window and periodEnd and math.abs(window[ENDS] - periodEnd) <= CLOSE_TO_PERIOD_END then
    window[ENDS] = periodEnd
  elseif oldBudget ~= budget then
    return nil
  end
  windows[budget] = window
  -- The deletion comes first, since after one a full Redis lets the rest of a script write.
  call('DEL', oldKey)
  save(key, windows)
  return window
end

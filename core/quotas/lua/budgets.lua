-- The operations of a quota. Each has three keys: the lock that is the quota's line (see waiting.lua), the windows (see
-- stored.lua), and the key in which earlier versions kept one of them (see migration.lua). Those that may wake a waiter
-- on standby have that second line as a fourth.
--
-- The limits of a call are one argument: a list in JSON. A limit is { budget, algorithm, cost, limit, capacity,
-- timing }, as `Limit` in backend.ts describes. A calendar's timing is three boundaries, between which Redis's time
-- chooses. If it lies outside them, the operation does nothing and replies { 'time', now }, so that the instance can
-- send the right ones.
--
-- The loops count, since `ipairs` would be a tenth of a take's time.

-- include ../../store/redis/lua/prelude.lua
-- include ./algorithms.lua
-- include ./stored.lua

local BUDGET, ALGORITHM, COST, NEW_LIMIT, CAPACITY, TIMING, NEW_BURST = 1, 2, 3, 4, 5, 6, 7
local MAX_BUDGETS = 64

-- cjson rounds the numbers from this one up, so a reply has them as strings.
local MOST_EXACT = 1e14

-- Decoded limits are cached, since the calls of a batch mostly have the same ones.
local decoded = {}

-- Gives the limits, or nothing if a calendar has no period. A calendar gets the end of its period in its budget's name,
-- and what is left of that period as its timing.
local function decode(text)
  if decoded[text] then return decoded[text] end
  local limits = cjson.decode(text)
  for i = 1, #limits do
    local limit = limits[i]
    if limit[ALGORITHM] == 'calendar' then
      local start, ends, nextEnds = unpack(limit[TIMING])
      if now < start or now >= nextEnds then return nil end
      if now >= ends then ends = nextEnds end
      limit[BUDGET], limit[TIMING] = string.gsub(limit[BUDGET], '@', '@' .. digits(ends), 1), ends - now
    elseif limit[CAPACITY] ~= limit[NEW_LIMIT] then
      limit[NEW_BURST] = limit[CAPACITY]
    end
  end
  decoded[text] = limits
  return limits
end

-- Whether a limit that has no window could have one in a form that migration.lua reads.
local function mayBeOld(oldKey, windows, limit)
  if limit[ALGORITHM] == 'calendar' then
    for budget in pairs(windows) do
      if string.find(budget, '^calendar %a+,') then return true end
    end
  elseif limit[ALGORITHM] ~= 'fixed' then
    return false
  end
  -- The name of an unnamed budget ends with a space.
  return string.byte(limit[BUDGET], -1) == 32 and call('EXISTS', oldKey) == 1
end

-- Gives the open windows of a key, with those of `limits` up to date, and whether any had to be rewound.
local function read(key, oldKey, limits)
  local windows = load(key)
  local rewound = windows.block and rewindBlock(windows)
  for i = 1, #limits do
    local limit = limits[i]
    local window = windows[limit[BUDGET]]
      or mayBeOld(oldKey, windows, limit) and rare().migrate(key, oldKey, windows, limit[BUDGET])
    if window then
      local algorithm = algorithms[limit[ALGORITHM]]
      rewound = algorithm.rewind(window, limit[TIMING]) or rewound
      algorithm.age(window, limit[TIMING])
      if window[USED] <= 0 then windows[limit[BUDGET]] = nil end
    end
  end
  return windows, rewound
end

local windowsOpened = 0

local function open(windows, limit)
  -- No two batches run in the same microsecond, and a count tells apart the windows that one batch opens.
  windowsOpened = windowsOpened + 1
  local window = { 0, digits(micros) .. '.' .. windowsOpened, max(1, limit[NEW_LIMIT]), 0 }
  windows[limit[BUDGET]] = window
  algorithms[limit[ALGORITHM]].open(window, limit[TIMING])
  if limit[NEW_BURST] then window[BURST] = limit[NEW_BURST] end
  return window
end

local function sizeOf(windows)
  local size = windows.block and -1 or 0
  for _ in pairs(windows) do size = size + 1 end
  return size
end

-- cjson takes longer to print a number than a string.
local nowAsText = digits(now)

-- Gives { allowed, now, remarks }, followed for each limit by the fields of `Reading` in backend.ts. `roomInMs` is
-- false where it equals `resetInMs`. The remarks are false, or `Remarks` in redis.ts.
local function verdict(allowed, windows, limits)
  -- The list starts with room for one limit, since growing it is slow.
  local reply = { allowed, nowAsText, false, 0, 0, 0, 0 }
  if windows.block then reply[3] = { blockedUntil = windows.block[ENDS] } end
  for i = 1, #limits do
    local limit = limits[i]
    local window, capacity = windows[limit[BUDGET]], limit[CAPACITY]
    local used, resetIn, id = 0, limit[ALGORITHM] == 'calendar' and limit[TIMING] or 0, ''
    local roomIn = resetIn
    if window then
      used, resetIn, id = window[USED], window[ENDS] - now, window[ID]
      local target = used - 1
      if not allowed and limit[COST] > capacity - used then target = max(0, capacity - limit[COST]) end
      roomIn = algorithms[limit[ALGORITHM]].fallsTo(window, limit[TIMING], target) - now
    end
    reply[4 * i], reply[4 * i + 1] = used < MOST_EXACT and used or digits(used), resetIn
    reply[4 * i + 2], reply[4 * i + 3] = roomIn ~= resetIn and roomIn, id
  end
  return reply
end

-- Counts every cost, if the caller `mayGo`, the key is not blocked and each limit has room. With `blockFor`, a limit
-- that has none blocks the key. A waiter who has `askedBefore` does not bring its limits again, since newer ones may
-- have come. Gives the verdict and the windows, or { 'budgets' } for too many.
local function decide(line, key, oldKey, limits, mayGo, blockFor, askedBefore)
  local windows, rewound = read(key, oldKey, limits)
  local fits, changed, missing = true, false, 0
  for i = 1, #limits do
    local limit = limits[i]
    local window = windows[limit[BUDGET]]
    if limit[COST] > limit[CAPACITY] - (window and window[USED] or 0) then fits = false end
    if not window then
      missing = missing + 1
    elseif (window[LIMIT] ~= limit[NEW_LIMIT] or window[BURST] ~= limit[NEW_BURST])
      and limit[NEW_LIMIT] > 0 and not askedBefore then
      -- Even a take that is refused brings its limit, since a bucket refills at the new rate from now on.
      window[LIMIT], window[BURST], changed = limit[NEW_LIMIT], limit[NEW_BURST], true
      if limit[ALGORITHM] == 'bucket' then bucket.change(window, limit[TIMING], 0) end
    end
  end
  if changed and not mayGo then rare().wakeFirst(line) end

  local allowed = fits and mayGo and not windows.block
  local startsBlock = blockFor and not fits and not windows.block
  if allowed then
    -- A limit that costs nothing opens no window. It still needs room for one, since its settlement may open one.
    if missing > 0 then
      needRoom()
      if sizeOf(windows) + missing > MAX_BUDGETS then return { 'budgets' } end
    end
    for i = 1, #limits do
      local limit = limits[i]
      if limit[COST] > 0 then
        algorithms[limit[ALGORITHM]].change(windows[limit[BUDGET]] or open(windows, limit), limit[TIMING], limit[COST])
        changed = true
      end
    end
  elseif startsBlock then
    rare().addBlock(windows, now + blockFor, blockFor)
  end
  if changed or startsBlock or rewound then save(key, windows) end
  local reply = verdict(allowed, windows, limits)
  if startsBlock then reply[3].startedBlock = true end
  return reply, windows
end

-- Counts a use if it fits and no waiter holds it up.
--
-- arguments  the limits; and unless both are as usual, the priority and `blockFor` or false
-- reply      a verdict

function ops.take(line, key, oldKey, text, priority, blockFor)
  local limits = decode(text)
  if not limits then
    fetched[key] = nil
    return { 'time', now }
  end
  local mayGo = fetched[key] ~= nil or call('EXISTS', line) == 0 or rare().mayPass(line, limits, priority or 0)
  return (decide(line, key, oldKey, limits, mayGo, blockFor))
end

-- Changes what a take counted, as `settle` in backend.ts describes.
--
-- arguments  a limit for each change, with the amount as its cost; for each the ID of its window; for each its time
-- reply      { true, now, false }, followed for each change by how far the count moved, unsigned, and the window's ID

function ops.settle(line, key, oldKey, standby, text, ids, times)
  local limits = decode(text)
  if not limits then return { 'time', now } end
  local windows, reply, freed = read(key, oldKey, limits), { true, now, false }, false
  for i = 1, #limits do
    local limit = limits[i]
    local amount, window, moved = limit[COST], nil, 0
    if amount > 0 then
      window = windows[limit[BUDGET]] or sizeOf(windows) < MAX_BUDGETS and open(windows, limit)
    else
      for _, other in pairs(windows) do
        if other[ID] == ids[i] then window = other end
      end
    end
    if window then
      local before = window[USED]
      amount = max(-before, min(amount, MAX_SAFE_INTEGER - before))
      if amount ~= 0 then algorithms[limit[ALGORITHM]].change(window, limit[TIMING], amount, times[i]) end
      moved, freed = math.abs(window[USED] - before), freed or window[USED] < before
    end
    reply[2 * i + 2], reply[2 * i + 3] = moved < MOST_EXACT and moved or digits(moved), window and window[ID] or ''
  end
  save(key, windows)
  if freed and call('EXISTS', line, standby) > 0 then rare().offerRoom(line, standby) end
  return reply
end

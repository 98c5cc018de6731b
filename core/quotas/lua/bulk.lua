-- Does a run of takes for which nobody waits. Two commands read for them all. The usual take is then decided here, in
-- fewer steps than `decide` in budgets.lua needs, and the other takes go through that one by one.

-- include ../../store/redis/lua/prelude.lua
-- include ./algorithms.lua
-- include ./stored.lua
-- include ./budgets.lua

-- The usual take has one limit, which is a fixed window or a calendar. The window is open, has room and has had that
-- limit before, and the key is not blocked. This counts such a take and gives its verdict, or does nothing.
local function takeUsual(key, text)
  local limits = decode(text)
  local limit = limits and not limits[2] and limits[1]
  if not (limit and fetched[key] and algorithms[limit[ALGORITHM]] == fixed) then return end
  local windows = cmsgpack.unpack(fetched[key])
  local window = windows[limit[BUDGET]]
  if not window or windows.block or window[LIMIT] ~= limit[NEW_LIMIT] then return end
  local used, resetIn = window[USED] + limit[COST], window[ENDS] - now
  if used > limit[CAPACITY] or used >= MOST_EXACT or resetIn <= 0 or resetIn > limit[TIMING] then return end

  window[USED] = used
  local changed = cmsgpack.pack(windows)
  call('SET', key, changed, 'KEEPTTL')
  fetched[key] = changed
  return { true, nowAsText, false, used, resetIn, false, window[ID] }
end

function bulk.take(keys, arguments)
  local lines, windows = {}, {}
  for i = 1, #keys / 3 do lines[i], windows[i] = keys[3 * i - 2], keys[3 * i - 1] end
  if call('EXISTS', unpack(lines)) > 0 then return end
  local stored = call('MGET', unpack(windows))
  for i = 1, #windows do fetched[windows[i]] = stored[i] end

  local results, isLeft, argumentCount = {}, {}, #arguments / #windows
  for i = 1, #windows do
    local key = windows[i]
    -- An error comes again when the call runs by itself, and then fails only that call.
    local ok, reply = false, nil
    if not isLeft[key] then ok, reply = pcall(takeUsual, key, arguments[(i - 1) * argumentCount + 1]) end
    results[i] = ok and reply or false
    -- The takes of one key keep their order.
    if not results[i] then isLeft[key] = true end
  end
  -- What was read ahead is only for the takes that are left.
  for i = 1, #windows do
    if not isLeft[windows[i]] then fetched[windows[i]] = nil end
  end
  return results
end

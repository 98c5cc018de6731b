-- The operations that read a key's budgets. They have the keys of those in budgets.lua.

-- include ../../store/redis/lua/prelude.lua
-- include ./algorithms.lua
-- include ./stored.lua
-- include ./budgets.lua
-- include ./migration.lua

-- Reads budgets without counting anything. It has the arguments and reply of `take`.

function ops.peek(_, key, oldKey, text)
  local limits = decode(text)
  if not limits then return { 'time', now } end
  return verdict(false, (read(key, oldKey, limits)), limits)
end

-- Reads every budget of a key, and its block as one more, and changes nothing.
--
-- reply  false, and then for each budget: its name, what is used, its limit and its burst (0 for none), its end and
--        its ID

function ops.inspect(_, key, oldKey)
  local windows, reply = load(key), { false }
  renameOldCalendars(windows)
  local oldBudget, oldWindow = readOldWindow(oldKey)
  if oldBudget then windows[oldBudget] = windows[oldBudget] or oldWindow end
  for budget, window in pairs(windows) do
    local algorithm, length = string.match(budget, '^(%a+) (%d+) ')
    if algorithm then algorithms[algorithm].age(window, tonumber(length)) end
    -- cjson would round a large number.
    if window[USED] > 0 then
      local limit, burst = digits(window[LIMIT]), digits(window[BURST] or 0)
      reply[#reply + 1] = { budget, digits(window[USED]), limit, burst, window[ENDS], window[ID] }
    end
  end
  return reply
end

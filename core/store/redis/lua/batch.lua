-- Runs a batch of operations at most once, and only before its deadline. An idempotent batch simply runs.
--
-- KEYS[1]   the receipt, which holds the number and the reply of the last batch that used it; an idempotent batch has
--           none
-- KEYS[2]   only with `undoes`: the receipt of the batch that this one undoes
-- KEYS[..]  the keys of the operations, in order, and then the fence counters
-- ARGV[1]   JSON: the fields of `Header` in batch.ts, `fenceCounters` (how many there are), perhaps `undoes` (a batch's
--           number), perhaps `long`, and `runs`. That is one flat list, which has for each run of calls of one
--           operation: its name, how many keys and how many arguments a call has, the number of calls, and the
--           arguments of them all
-- ARGV[..]  long strings, for the places in `runs` that `long` lists
-- reply     JSON: the time, the sender's messages or false, then each operation's result or { failed = why }. It has
--           only the time if nothing ran, and no results for the last calls if `hasReadEnough` kept them from running.
-- include ./prelude.lua
-- include ./fences.lua
-- include ./messages.lua

local number, deadline, life = batch.number, batch.deadline, batch.receiptLife
local receipt = number ~= '0' and KEYS[1]

if receipt then
  -- As the script's first write, this one also finds out whether Redis is full.
  local last = redis.pcall('SET', receipt, number, 'PX', life, 'GET')
  if type(last) == 'table' then
    if not string.find(last.err, 'OOM') then return last end
    markFull()
    last = call('GET', receipt)
    -- After a deletion, Redis lets the rest of a script write.
    call('DEL', receipt)
  end

  local lastNumber, lastReply = string.match(last or '', '^(%d+)(%[.*)')
  if lastNumber and tonumber(lastNumber) >= tonumber(number) then
    call('SET', receipt, last, 'PX', life)
    return lastNumber == number and lastReply or cjson.encode({ now })
  end
  if now >= deadline then
    if last then call('SET', receipt, last, 'PX', life) end
    return cjson.encode({ now })
  end
end

local results, count = { now, false }, 2
local runs, at, keysUsed = batch.runs, 1, receipt and 1 or 0
if batch.long then
  for i, place in ipairs(batch.long) do runs[place] = ARGV[i + 1] end
end
local refuse
if batch.undoes then
  keysUsed = 2
  if string.match(call('GET', KEYS[2]) or '', '^(%d+)%[') ~= batch.undoes then
    refuse = function() error('this server does not have the batch that was to be undone', 0) end
  end
end
while runs[at] and not hasReadEnough() do
  local operation = refuse or ops[runs[at]] or rare()[runs[at]]
  local keyCount, argumentCount, calls = runs[at + 1], runs[at + 2], runs[at + 3]
  local inBulk = calls > 1 and not refuse and bulk[runs[at]]
  at = at + 4
  local done = inBulk and inBulk(
    { unpack(KEYS, keysUsed + 1, keysUsed + calls * keyCount) },
    { unpack(runs, at, at + calls * argumentCount - 1) })
  for place = 1, calls do
    if not done and hasReadEnough() then break end
    local ok, result = true, done and done[place]
    if not result then
      -- The keys go just before the arguments, over what has been used, so that one unpack gives both.
      for i = 1, keyCount do runs[at - keyCount - 1 + i] = KEYS[keysUsed + i] end
      ok, result = pcall(operation, unpack(runs, at - keyCount, at + argumentCount - 1))
    end
    if not ok then result = { failed = type(result) == 'table' and result.err or tostring(result) } end
    count = count + 1
    results[count] = result or false
    at, keysUsed = at + argumentCount, keysUsed + keyCount
  end
end

if ops.afterBatch then ops.afterBatch() end
saveFences()
results[2] = #messages > 0 and messages
local reply = cjson.encode(results)
if receipt then call('SET', receipt, number .. reply, 'PX', life) end
return reply

-- Runs a batch of operations at most once, and only before its deadline.
--
-- KEYS[1]   the receipt, which holds the number and the reply of the last batch that used it; a batch of reads has none
-- KEYS[..]  the keys of the operations
-- ARGV[1]   JSON: the batch's number (0 for reads), its deadline, the receipt's life, the start of channel names, and then
--           for each operation its name, how many keys and arguments it has, the keys' places in KEYS, and the arguments
-- reply     JSON: the time, then each operation's result or { failed = why }. The time alone if nothing ran.

local number, deadline, life = batch[1], batch[2], batch[3]
local receipt = number ~= '0' and KEYS[1]

if receipt then
  -- As the script's first write, this one also finds out whether Redis is full.
  local last = redis.pcall('SET', receipt, number, 'PX', life, 'GET')
  if type(last) == 'table' then
    if not string.find(last.err, 'OOM') then return last end
    full = true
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

local results, count, at = { now }, 1, 5
while batch[at] do
  local first = at + 3
  local firstArgument = first + batch[at + 1]
  local following = firstArgument + batch[at + 2]
  for i = first, firstArgument - 1 do batch[i] = KEYS[batch[i]] end

  local ok, result = pcall(ops[batch[at]], unpack(batch, first, following - 1))
  if not ok then result = { failed = type(result) == 'table' and result.err or tostring(result) } end
  count = count + 1
  results[count] = result or false
  at = following
end

local reply = cjson.encode(results)
if receipt then
  for counter, fence in pairs(fences) do call('SET', counter, fence) end
  call('SET', receipt, number .. reply, 'PX', life)
end
return reply

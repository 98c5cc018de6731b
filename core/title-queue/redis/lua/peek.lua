-- What polls and watchers run. These only put idle deadlines off, which can safely happen twice, so they need no
-- receipt.
-- include ../../../store/redis/lua/prelude.lua
-- include ./format.lua
-- include ./snapshot.lua

-- Nothing in a batch of polls changes the state of a queue or a title, so the batch reads each of them once.
local cachedQueues = {}

-- keys       state, turns, lines, idle, ready, reasons, records
-- arguments  the title, whose turns, whether the user asks
-- reply      a `LineSnapshot`, or false if something is due or amiss, in which case the caller runs `look`
function ops.peek(stateKey, turns, lines, idle, ready, reasons, records, title, whos, byUser)
  local queue = cachedQueues[stateKey]
  if not queue then
    local keys = { turns = turns, lines = lines, idle = idle, ready = ready, reasons = reasons, records = records }
    queue = { keys = keys, state = loadState(stateKey), titles = {}, shown = {} }
    queue.isAmiss = queue.state.repair or troubleOf(keys, queue.state)
    cachedQueues[stateKey] = queue
  end
  local due = queue.state.due
  if queue.isAmiss or due and due <= now then return false end

  local views = {}
  for i, who in ipairs(whos) do views[i] = viewOf(queue.keys, title, who, byUser) end
  queue.shown[title] = queue.shown[title] or titleStateOf(queue, title)
  return { title = withLaterSeats(queue.keys, title, queue.shown[title], views), turns = views }
end

-- keys       idle
-- arguments  the title, pairs of a serial and its idle timeout
-- reply      true
function ops.touch(idle, title, turns)
  local members = {}
  for i, turn in ipairs(turns) do
    members[2 * i - 1] = now + turn[2]
    members[2 * i] = title .. END .. toBytes(tonumber(turn[1]))
  end
  if type(redis.pcall('ZADD', idle, 'XX', 'GT', unpack(members))) == 'table' then
    -- Redis is full, and lets a script write only after a deletion.
    for i = 2, #members, 2 do
      if call('ZREM', idle, members[i]) == 1 then call('ZADD', idle, members[i - 1], members[i]) end
    end
  end
  return true
end

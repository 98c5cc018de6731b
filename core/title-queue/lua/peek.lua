-- What polls and watchers run. These only move idle deadlines on, which can safely happen twice, so they need no receipt.

-- Nothing in such a batch changes a state or a scene, so each is read once.
local queues = {}

-- keys       state, turns, lines, idle, ready, reasons
-- arguments  the title, the users
-- reply      a `Sight`, or false if something is due, which takes `look`
function ops.peek(stateKey, turns, lines, idle, ready, reasons, title, users)
  local queue = queues[stateKey]
  if not queue then
    queue = { keys = { turns = turns, lines = lines, idle = idle, ready = ready, reasons = reasons }, state = loadState(stateKey), scenes = {} }
    queues[stateKey] = queue
  end
  keys, state = queue.keys, queue.state
  if state.due and state.due <= now then return false end

  local views = {}
  for i, user in ipairs(users) do views[i] = viewOf(title, user, find(title, user)) end
  queue.scenes[title] = queue.scenes[title] or sceneOf(title)
  return { scene = queue.scenes[title], turns = views }
end

-- keys       idle
-- arguments  the title, pairs of a ticket and its idle timeout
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

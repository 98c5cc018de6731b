-- Which instances have which of the stored options. memory/declarations.ts has the same.
--
-- The record `options` has `instances`, with each one's set of options, and `roles`, with each option's `Role`. A
-- stored option that no instance has declared has no role, and so nobody drops it.
-- include ../../../store/redis/lua/prelude.lua
-- include ./notes.lua
-- include ./edit.lua

local function isClaimed(declared, option)
  for _, options in pairs(declared.instances) do
    if options[option] then return true end
  end
  return false
end

ops.declare = edit(function(queue, instance, role, has, gone, drop)
  local stored = call('HGET', queue.keys.records, 'options')
  local declared, own, answer = stored and cmsgpack.unpack(stored) or { instances = {}, roles = {} }, {}, {}
  for _, option in ipairs(has) do
    own[option] = true
    if declared.roles[option] ~= 'app' then declared.roles[option] = role end
  end
  declared.instances[instance] = has[1] and own
  for _, id in ipairs(gone) do declared.instances[id] = nil end
  for _, option in ipairs(drop) do
    if declared.roles[option] == role and not isClaimed(declared, option) then
      declared.roles[option], queue.state.rules[option], queue.news.changed = nil, nil, true
    end
  end
  if next(declared.roles) then
    call('HSET', queue.keys.records, 'options', cmsgpack.pack(declared))
  elseif stored then
    call('HDEL', queue.keys.records, 'options')
  end

  for id in pairs(declared.instances) do
    if id ~= instance then answer.others = append(answer.others, id) end
  end
  for option, storedBy in pairs(declared.roles) do
    if storedBy == role and not own[option] then
      answer.lacksSome = true
      if not isClaimed(declared, option) then answer.unclaimed = append(answer.unclaimed, option) end
    end
  end
  return answer
end)

-- How operations reach those who wait. A message is a topic and what to say on it.

local channels, sender = batch[4], batch[5]

-- Tells every instance, or the one whose ID `token` starts with. A refused PUBLISH is let go: the writes before it stand,
-- and waiters also wake by themselves.
local function publish(topic, message, token)
  redis.pcall('PUBLISH', channels .. (token and string.sub(token, 1, 10) or 'all'), cjson.encode({ topic, message }))
end

-- The messages for the instance that sent the batch, which get there sooner with the reply.
local mail = false

-- Tells a waiter on the instance whose ID `token` starts with. If the reply is lost, that instance's waiters all ask again.
local function wake(token, topic, message)
  if string.sub(token, 1, 10) ~= sender then return publish(topic, message, token) end
  mail = mail or {}
  mail[#mail + 1] = { topic, message }
end

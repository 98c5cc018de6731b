-- Proves that Redis runs scripts and takes writes, and can send a message to the instance that asks.
--
-- arguments  the instance and the topic, or nothing to send no message
-- reply      true

function ops.ping(instance, topic)
  if instance then wake(instance, topic) end
  return true
end

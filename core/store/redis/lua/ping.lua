-- Proves that Redis runs scripts and takes writes, and can publish a message to the instance that asks.
--
-- arguments  the instance and the topic, or nothing to send no message
-- reply      true
-- include ./prelude.lua
-- include ./messages.lua

function ops.ping(instance, topic)
  if instance then publish(topic, nil, instance) end
  return true
end

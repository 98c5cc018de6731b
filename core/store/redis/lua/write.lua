-- A script of its own: makes a write that means nothing, so that a WAIT after it covers all that came before.
--
-- KEYS[1]  a key that nobody reads

-- After a deletion, a full Redis lets the rest of a script write.
redis.call('DEL', KEYS[1])
return redis.call('SET', KEYS[1], '', 'PX', 1)

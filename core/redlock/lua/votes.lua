-- One server's part in a lock. The lock is a string that holds the vote's owner, and expires with the lease.
-- The owner starts with the server's number in the app's list, so that a server listed twice cannot vote twice.

-- include ../../store/redis/lua/prelude.lua
-- include ../../store/redis/lua/fences.lua

-- Votes for an owner, if the lock is free.
--
-- keys       the lock
-- arguments  the owner, the ttl
-- reply      the fence that this server proposes, or false

function ops.propose(key, owner, ttl)
  needRoom()
  return call('SET', key, owner, 'NX', 'PX', ttl) and nextFence()
end

-- Adds this server to an owner's majority if the lock is free here, and makes later fences greater than the owner's.
--
-- keys       the lock
-- arguments  the owner, the ttl, the fence or 0
-- reply      whether the owner has this server's vote

function ops.confirm(key, owner, ttl, fence)
  if not call('SET', key, owner, 'NX', 'PX', ttl) and call('GET', key) ~= owner then return false end
  if fence > 0 then raiseFence(fence) end
  return true
end

-- Prolongs an owner's vote. It never takes the lock.
--
-- keys       the lock
-- arguments  the owner, the ttl
-- reply      whether the owner has this server's vote, which now lasts at least the ttl

function ops.renew(key, owner, ttl)
  if call('GET', key) ~= owner then return false end
  outlast(key, ttl)
  return true
end

-- Takes an owner's vote back.
--
-- keys       the lock
-- arguments  the owner
-- reply      whether the owner had this server's vote

function ops.release(key, owner)
  return call('GET', key) == owner and call('DEL', key) == 1
end

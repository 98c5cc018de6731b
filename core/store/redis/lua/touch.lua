-- A script of its own: writes to a receipt, if it is that of the given batch, so that a WAIT after it covers the batch.
--
-- KEYS[1]  the receipt
-- ARGV     the batch's number, the receipt's life
-- reply    1, or 0 if this server does not have that batch

if string.match(redis.call('GET', KEYS[1]) or '', '^(%d+)%[') ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])

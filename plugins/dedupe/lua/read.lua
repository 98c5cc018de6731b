-- Fetches a long outcome.
--
-- keys       an entry, or a claim's outcome
-- arguments  the token of the claim that it must belong to
-- reply      the outcome, or false if it is gone

function ops.read(key, token)
  return call('HGET', key, 'token') == token and call('HGET', key, 'outcome')
end

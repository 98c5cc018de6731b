-- What operators see.

local TITLES_PER_PAGE = 100

local function summaryOf(title)
  local summary = { titleId = title, waiting = countEntries(title, 'r', 'x') }
  for _, entry in ipairs(call('ZRANGEBYLEX', keys.lines, sections(title, 'h', 'w'))) do
    local turn = find(title, (readEntry(title, entry)))
    if turn.stage == PREPARING then
      summary.preparing = append(summary.preparing, turn.user)
    elseif turn.stage == GRANTED and turn.deadline > now then
      summary.holders = append(summary.holders, { userId = turn.user, fence = digits(turn.fence), expiresAt = turn.deadline })
    end
  end
  return summary
end

-- One page of the titles that follow `after`. The result's `more` says that there may be another.
ops.list = step(function(after)
  local page = { now = now, paused = state.paused or false }
  for _ = 1, TITLES_PER_PAGE do
    local entry = call('ZRANGEBYLEX', keys.lines, after and '(' .. after .. END .. END or '-', '+', 'LIMIT', '0', '1')[1]
    if not entry then return page end
    after = string.match(entry, '^[^\255]+')
    page.titles = append(page.titles, summaryOf(after))
  end
  page.more = true
  return page
end)

-- Goes by rank, since a LIMIT would walk through the offset.
ops.line = step(function(title, offset, limit)
  local count = math.min(limit, countEntries(title, 'r', 'x') - offset)
  if count <= 0 then return end
  local first = call('ZLEXCOUNT', keys.lines, '-', '(' .. title .. END .. 'r') + offset
  local places = {}
  for i, entry in ipairs(call('ZRANGE', keys.lines, first, first + count - 1)) do
    local user, ticket = readEntry(title, entry)
    places[i] = { userId = user, requestedAt = math.floor(fromBytes(ticket) / 1000) }
  end
  return places
end)

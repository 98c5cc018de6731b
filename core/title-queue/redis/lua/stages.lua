-- The stages of a turn, and of the cleanup that may follow it. memory/stages.ts has the same table, and explains it.
-- A seat is one place in a title's capacity, which a turn has from being ready until it and its cleanup have ended.
-- A slot is something else: one of the queue's `concurrency` permits to run a task.

local WAITING, READY, PREPARING, GRANTED, SETTLING, DIRTY, CLEANING, STUCK, STOPPING = 0, 1, 2, 3, 4, 5, 6, 7, 8

local STAGES = {
  [WAITING] = { name = 'waiting', inLine = true, idles = true },
  [READY] = { name = 'ready', inLine = true, idles = true, seated = true, wantsSlot = true },
  [PREPARING] = { name = 'preparing', inLine = true, seated = true, hasSlot = true, lapses = true },
  [GRANTED] = { name = 'granted', seated = true, lapses = true },
  [STOPPING] = { name = 'stopping', isCleanup = true, seated = true, lapses = true },
  [SETTLING] = { name = 'settling', isCleanup = true, seated = true, hasSlot = true, lapses = true },
  [DIRTY] = { name = 'dirty', isCleanup = true, seated = true, wantsSlot = true },
  [CLEANING] = { name = 'cleaning', isCleanup = true, seated = true, hasSlot = true, lapses = true },
  [STUCK] = { name = 'stuck', isCleanup = true }
}

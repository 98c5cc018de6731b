// For each feature, `call` does `work` under a numeric ID, and `countMissing` looks in Redis for work that has ended.

import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'

const KEEP = { keep: '10m' }
const QUOTA = { limit: 1e9, window: '10m' }
const QUOTA_KEYS = 1000
/** How long an outcome may still be on its way when its replay begins. */
const PATIENCE_MS = 20_000

export const features = {
  locks: ({ locks }) => ({
    call: (id, work) => locks.run(`key ${id}`, work),
    countMissing: () => 0
  }),

  titles: ({ titleQueue }) => ({
    call: (id, work) => titleQueue.run({ userId: `user ${id}`, titleId: `title ${id}` }, work),
    countMissing: () => 0
  }),

  quotas: ({ quotas }) => ({
    async call (id, work) {
      const { allowed } = await quotas.take(`key ${id % QUOTA_KEYS}`, QUOTA)
      if (!allowed) throw new Error('A use within the limit was not allowed')
      return work()
    },
    async countMissing (ids) {
      const uses = Array(QUOTA_KEYS).fill(0)
      for (const id of ids) uses[id % QUOTA_KEYS]++
      const states = await Promise.all(uses.map((_, key) => quotas.peek(`key ${key}`, { limit: QUOTA.limit })))
      return states.reduce((sum, { remaining }, key) => sum + Math.max(0, uses[key] - (QUOTA.limit - remaining)), 0)
    }
  }),

  'hot quota': ({ quotas }) => ({ call: () => quotas.take('hot', QUOTA) }),

  'hot refunds': ({ quotas }) => ({ call: async () => (await quotas.take('hot', QUOTA)).refund() }),

  'hot lock': ({ locks }) => ({ call: async () => (await locks.tryAcquire('hot'))?.release() }),

  'hot scope': ({ dedupe }) => ({ call: (id, work) => dedupe.run(`id ${id}`, work, KEEP) }),

  dedupe ({ dedupe }, { bytes, journal }) {
    const outcomeOf = (id) => String(id).padEnd(bytes, 'x')

    async function isReplayed (id, deadline) {
      try {
        const value = await dedupe.run(`id ${id}`, () => assert.fail('The work ran again'), KEEP)
        assert.ok(value === outcomeOf(id), 'Another value was replayed')
        return true
      } catch (error) {
        journal.noteError(error, 'a replay\'s ')
        if (!/_(DUPLICATE|STORE_UNAVAILABLE)$/.test(error.code) || performance.now() > deadline) return false
        await sleep(100)
        return isReplayed(id, deadline)
      }
    }

    return {
      call: (id, work) => dedupe.run(`id ${id}`, async () => {
        await work()
        return outcomeOf(id)
      }, KEEP),
      async countMissing (ids) {
        const deadline = performance.now() + PATIENCE_MS
        const queue = ids.values()
        let missing = 0
        await Promise.all(Array.from({ length: bytes === 0 ? 128 : 4 }, async () => {
          for (const id of queue) if (!await isReplayed(id, deadline)) missing++
        }))
        return missing
      }
    }
  }
}

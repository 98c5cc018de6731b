import { setTimeout as sleep } from 'node:timers/promises'
import { time } from '../history.js'
import type { Workload } from './context.js'
import { hold } from './lock-workloads.js'

/** A mutex, and a semaphore. */
const KEYS = { 'revoked 1': 1, 'revoked 2': 2 }

/** Leases that are revoked at random. One that nobody confirms holds the lock for a `ttl`, so none is timed. */
export const revokeWorkloads: Record<string, Workload> = {
  revoked: {
    callers: 1,
    slow: true,
    step (context) {
      const { random, ttl } = context
      const [key, permits] = random.pick(Object.entries(KEYS))
      return hold(context, {
        key,
        ms: random.between(0, ttl / 2),
        options: { permits },
        // One whose handle has been read is never confirmed.
        work: async (lease) => random.chance(0.1) && lease.handle
      })
    }
  },
  revoker: {
    callers: 1,
    slow: true,
    async step ({ app, random, record, ttl }) {
      await sleep(random.between(0, 1.5 * ttl))
      const key = random.pick(Object.keys(KEYS))
      const { holders } = await app.locks.inspect(key)
      if (holders.length === 0) return
      const { fence } = random.pick(holders)
      if (await app.locks.revoke(key, { fence })) record({ type: 'revoked', key, fence, at: time() })
    }
  }
}

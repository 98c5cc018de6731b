import { time } from '../history.js'
import { KEEP_MS, type Workload } from './context.js'

const LIMIT = 5
const NEW_KEY_EVERY_MS = 100

export const quotaWorkloads: Record<string, Workload> = {
  quota: {
    callers: 8,
    async step ({ app, random, record, ttl }) {
      const askedAt = time()
      const age = random.chance(0.7) ? 0 : random.between(0, 4 * ttl)
      const key = `quota ${Math.floor((askedAt - age) / NEW_KEY_EVERY_MS)}`
      const { allowed, refund } = await app.quotas.take(key, { limit: LIMIT, window: KEEP_MS })
      if (!allowed) return
      if (random.chance(0.3)) await refund()
      else record({ type: 'use', key, limit: LIMIT, askedAt, at: time() })
    }
  }
}

import type { QuotaLimit } from '../../../index.js'
import { type Allowance, time } from '../history.js'
import { type Context, KEEP_MS, type Workload } from './context.js'
import { trueNow } from './wrong-clock.js'

const LIMIT = 5
const WINDOW_MS = 400

/** When a key began, in epoch milliseconds. A new one comes every `everyMs`, and callers also go back to old ones. */
function pickKey ({ random, ttl }: Context, everyMs: number): number {
  const age = random.chance(0.7) ? 0 : random.between(0, 4 * ttl)
  return Math.floor((trueNow() - age) / everyMs) * everyMs
}

/** Takes under one limit, and gives some of the uses back. */
function counting (
  name: string, callers: number, everyMs: number, limitOf: (began: number) => QuotaLimit, allowance: Allowance
): Workload {
  return {
    callers,
    async step (context) {
      const { app, random, record, ttl } = context
      const [askedAt, began] = [time(), pickKey(context, everyMs)]
      const [key, limit] = [`${name} ${began}`, limitOf(began)]
      const returned = (): void => record({ type: 'returned', key, askedAt, at: time() })
      const wait = name === 'line' ? random.between(1, ttl / 2) : 0
      const use = await app.quotas.take(key, { ...limit, wait }).catch((error) => {
        returned()
        throw error
      })
      if (!use.allowed) return
      if (random.chance(0.3)) {
        returned()
        return use.refund()
      }
      const period = limit.algorithm === 'calendar' ? ` ${use.resetAt > began + 1000 ? 'after' : 'before'}` : ''
      record({ type: 'use', key: key + period, ...allowance, askedAt, at: time() })
    }
  }
}

const sliding = (): QuotaLimit => ({ algorithm: 'sliding', limit: LIMIT, window: WINDOW_MS })
const bucket = (): QuotaLimit => ({ algorithm: 'bucket', limit: 2, window: WINDOW_MS, burst: LIMIT })
/** Its hour ends while its key is the newest. */
const calendar = (began: number): QuotaLimit =>
  ({ algorithm: 'calendar', limit: LIMIT, period: 'hour', anchor: new Date(began + 250) })

export const quotaWorkloads: Record<string, Workload> = {
  quota: counting('fixed', 3, 200, () => ({ limit: LIMIT, window: KEEP_MS }), { limit: LIMIT }),
  'sliding quota': counting('sliding', 1, 2000, sliding, { limit: LIMIT, window: WINDOW_MS }),
  'bucket quota': counting('bucket', 1, 2000, bucket, { limit: LIMIT, refillMs: WINDOW_MS / 2 }),
  'calendar quota': counting('calendar', 1, 500, calendar, { limit: LIMIT }),
  'quota with a line': counting('line', 2, 4000, sliding, { limit: LIMIT, window: WINDOW_MS }),

  'blocked quota': {
    callers: 2,
    async step (context) {
      const { app, random, record } = context
      const [askedAt, key] = [time(), `blocked ${pickKey(context, 2000)}`]
      if (random.chance(0.1)) {
        const ms = Math.ceil(random.between(20, 400))
        await app.quotas.block(key, { for: ms })
        return record({ type: 'blocked', key, askedAt, at: time(), until: askedAt + ms })
      }
      const wait = random.chance(0.3) ? 50 : 0
      const { allowed, remaining, blockedUntil } = await app.quotas.take(key, { limit: 1e6, window: KEEP_MS, wait })
      record({ type: 'tried', key, allowed, remaining, blockedUntil, askedAt, at: time() })
    }
  },

  'quota with priorities': {
    callers: 2,
    slow: true,
    async step ({ app, random, record, stopping }) {
      const [askedAt, key, priority] = [time(), 'ranked', random.pick([0, 0, 0, 1, -1])]
      const limit = { algorithm: 'sliding', limit: 1, window: 15 } as const
      const epoch = { asked: trueNow(), queued: undefined, served: 0 }
      const taking = app.quotas.take(key, { ...limit, priority, wait: Infinity, signal: stopping })
      // This travels in the take's batch and behind it, so its answer proves the arrival.
      app.quotas.take(key, { ...limit, cost: 0 }).then(() => { epoch.queued = trueNow() }, () => {})
      epoch.served = (await taking).resetAt - limit.window
      record({ type: 'served', key, priority, askedAt, at: time(), epoch })
    }
  },

  /** Nothing here is forgotten while its key is in use, and every call costs each limit the same. */
  'named limits': {
    callers: 2,
    async step (context) {
      const { app, random, record } = context
      const [askedAt, began] = [time(), pickKey(context, 200)]
      const sizes = ['fixed', 'sliding', 'bucket', 'calendar'].map((_, i) => i === began / 200 % 4 ? LIMIT : 1000)
      const limits = {
        fixed: { limit: sizes[0], window: KEEP_MS },
        sliding: { algorithm: 'sliding', limit: sizes[1], window: KEEP_MS },
        bucket: { algorithm: 'bucket', limit: 1, window: KEEP_MS, burst: sizes[2] },
        calendar: { algorithm: 'calendar', limit: sizes[3], period: 'hour', anchor: new Date(began - 60_000) }
      } as const
      const key = `named ${began}`
      const use = await app.quotas.take(key, { limits })
      const used = Object.values(use.limits).map(({ remaining }, i) => sizes[i] - remaining)
      record({ type: 'charged', key, allowed: use.allowed, used, askedAt, at: time() })
      if (random.chance(0.3)) await use.refund()
    }
  }
}

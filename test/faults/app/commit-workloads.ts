import { setTimeout as sleep } from 'node:timers/promises'
import { time } from '../history.js'
import { type Context, KEEP_MS, type Workload } from './context.js'
import { recentId } from './dedupe-workloads.js'

const SHORT_TIMEOUT_MS = 20

/** The last retry of an ID starts again if the store fails it, up to this many times. */
const LAST_TRIES = 5

interface Attempt {
  id: string
  onDuplicate: 'share' | 'reject'
  failsAt?: 'before' | 'after'
  /** The work outlasts its `timeout` before it commits, so a duplicate can take over while it still runs. */
  dawdles?: boolean
  /** How long the work goes on after its effect. */
  lingerMs?: number
}

/** The work never looks at its signal, so `commit()` alone stands between two runs and the effect. */
async function attempt (context: Context, plan: Attempt): Promise<void> {
  const { id, onDuplicate, failsAt, dawdles, lingerMs } = plan
  const { app, random, record, unique } = context
  const askedAt = time()
  const run = unique()
  // Each status is one on which the rule without `commit` would decide the other way.
  const failure = (when: string, statusCode: number) => Object.assign(new Error(`${when} ${run}`), { statusCode })
  const timeout = dawdles ? { timeout: SHORT_TIMEOUT_MS } : {}

  try {
    const value = await app.dedupe.run(id, async ({ commit }) => {
      record({ type: 'step', step: 'began', id, run, askedAt, at: time() })
      await sleep(dawdles ? random.between(1, 4) * SHORT_TIMEOUT_MS : random.between(0, 10))
      if (failsAt === 'before') throw failure('before', random.pick([400, 500]))
      record({ type: 'step', step: 'committing', id, run, askedAt, at: time() })
      await commit()
      record({ type: 'step', step: 'effect', id, run, askedAt, at: time() })
      await sleep(lingerMs ?? random.between(0, 10))
      if (failsAt === 'after') throw failure('after', 409)
      return run
    }, { commit: 'manual', keep: KEEP_MS, onDuplicate, ...timeout })
    record({ type: 'answer', id, run: value, askedAt, at: time() })
  } catch (error) {
    const [, when, failedRun] = /^(before|after) (.*)/.exec(error.message) ?? []
    if (when === 'after') record({ type: 'answer', id, run: failedRun, askedAt, at: time() })
    else if (error.code === 'FST_COORD_OUTCOME_UNKNOWN') record({ type: 'answer', id, askedAt, at: time() })
    else if (when === undefined && !/_(DUPLICATE|TIMEOUT)$/.test(error.code)) throw error
  }
}

/** Asks for an ID once the faults are over. The checker expects its work to be done after this. */
export async function retryLast (context: Context, id: string): Promise<void> {
  for (let tries = 0; tries < LAST_TRIES; tries++) {
    try {
      return await attempt(context, { id, onDuplicate: 'share' })
    } catch (error) {
      if (!/_(STORE_UNAVAILABLE|LOCK_LOST)$/.test(error.code)) throw error
    }
  }
}

export const commitWorkloads: Record<string, Workload> = {
  'manual commit': {
    callers: 3,
    step: (context) => attempt(context, {
      id: recentId(context, 'order'),
      onDuplicate: context.random.pick(['share', 'share', 'reject'] as const),
      failsAt: context.random.pick(['before', 'before', 'after', undefined, undefined, undefined] as const),
      dawdles: context.random.chance(0.1)
    })
  },

  /** Each app mostly has work between its commit and its outcome, for which duplicates on the others are waiting. */
  'long after its commit': {
    callers: 6,
    slow: true,
    async step (context, caller) {
      const { random, ttl } = context
      // Without this, the app whose timer is first would claim every ID.
      await sleep(random.between(0, 0.1) * ttl)
      const id = `slow order ${caller} ${Math.floor(time() / ttl)}`
      await attempt(context, { id, onDuplicate: 'share', lingerMs: random.between(0.6, 0.9) * ttl })
    }
  }
}

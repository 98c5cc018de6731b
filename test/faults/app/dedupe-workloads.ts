import { time } from '../history.js'
import { type Context, KEEP_MS, type Workload, workWhileValid } from './context.js'

const NEW_ID_EVERY_MS = 20

/** All apps ask for the ID of the moment, or a recent one, so every ID has duplicates in flight and retries. */
export function recentId ({ random, ttl }: Context, kind: string): string {
  const age = random.chance(0.5) ? 0 : random.between(0, 4 * ttl)
  return `${kind} ${Math.floor((time() - age) / NEW_ID_EVERY_MS)}`
}

async function runOnce (context: Context, kind: string, mode: { rerun: boolean } | { commit: 'start' }): Promise<void> {
  const { app, random, record, unique, ttl, stopping } = context
  const rerun = 'rerun' in mode && mode.rerun
  const askedAt = time()
  const id = recentId(context, kind)
  const run = unique()
  let succeededAt: number | undefined

  try {
    const outcome = await app.dedupe.run(id, async ({ signal }) => {
      const at = time()
      record({ type: 'run', id, run, rerun, askedAt, at, valid: !signal.aborted })
      const validUntil = await workWhileValid(signal, random.between(0, 15)) ?? at
      if (random.chance(0.2)) {
        // Before the throw frees the ID, since this process can be killed right after that.
        record({ type: 'ran', run, threw: true, validUntil, at: time(), stored: false })
        // Without `commit`, this status would free the ID.
        throw Object.assign(new Error('planned'), 'commit' in mode ? { statusCode: 409 } : {})
      }
      succeededAt = validUntil
      return run
    }, { onDuplicate: random.pick(['share', 'share', 'reject'] as const), keep: KEEP_MS, ...mode, signal: stopping })
    record({ type: 'outcome', id, run: outcome, rerun, askedAt, at: time() })
  } catch (error) {
    if (error.message !== 'planned' && !/_(DUPLICATE|OUTCOME_UNKNOWN)$/.test(error.code)) throw error
  } finally {
    // A call this short had no time-out and no lapse.
    if (succeededAt !== undefined)
      record({
        type: 'ran',
        run,
        threw: false,
        validUntil: succeededAt,
        at: time(),
        stored: time() - askedAt < ttl / 2
      })
  }
}

export const dedupeWorkloads: Record<string, Workload> = {
  'at most once': { callers: 3, step: (context) => runOnce(context, 'payment', { rerun: false }) },
  'commit at the start': { callers: 2, step: (context) => runOnce(context, 'charge', { commit: 'start' }) },
  rerun: { callers: 3, step: (context) => runOnce(context, 'job', { rerun: true }) }
}

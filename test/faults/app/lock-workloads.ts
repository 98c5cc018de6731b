import type { Lease, LockOptions } from '../../../index.js'
import { time } from '../history.js'
import { type Context, PATIENT_TTLS, type Workload, workWhileValid } from './context.js'

interface Plan {
  key: string
  ms: number
  options?: LockOptions
  /** Runs first under the lock. */
  work? (lease: Lease): Promise<unknown>
  /** Called right after the request, and resolves once it is in line. */
  confirmArrival? (): Promise<unknown>
}

export async function hold (
  { locks, record, stopping }: Context,
  { key, ms, options, work, confirmArrival }: Plan
): Promise<void> {
  const permits = options?.shared === true ? Number.MAX_SAFE_INTEGER : (options?.permits ?? 1)
  const [askedAt, priority] = [time(), options?.priority]
  let queuedBy: number | undefined
  const running = locks.run(
    key,
    async (lease) => {
      const at = time()
      const valid = !lease.signal.aborted
      await work?.(lease)
      const until = (await workWhileValid(lease.signal, ms)) ?? (valid ? at : undefined)
      record({ type: 'hold', key, fence: lease.fence, permits, askedAt, at, until, queuedBy, priority })
    },
    { wait: Infinity, signal: stopping, ...options }
  )
  confirmArrival?.().then(
    () => {
      queuedBy = time()
    },
    () => {}
  )
  await running
}

/** Takes one of very many keys if it is free, so that a flood of these leaves no lines behind. */
export async function holdIfFree (context: Context): Promise<void> {
  const key = `flood ${Math.floor(context.random.between(0, 5000))}`
  await hold(context, { key, ms: 0, options: { wait: 0 } }).catch((error) => {
    if (error.code !== 'FST_COORD_LOCK_BUSY') throw error
  })
}

/** What any exclusive lock can run. */
export const exclusiveWorkloads: Record<string, Workload> = {
  /** Adds one to a register without ever looking at its signal. */
  mutex: {
    callers: 2,
    step: (context, caller) => hold(context, {
      key: `mutex ${caller}`,
      ms: 0,
      async work ({ key, fence }) {
        const value = await context.register(key, fence)
        if (value !== null) await context.register(key, fence, value + 1)
      }
    })
  },

  'many keys': {
    callers: 16,
    step: (context) => hold(context, { key: `key ${Math.floor(context.random.between(0, 400))}`, ms: 0 })
  },

  /** Always held and always waited for, and often for longer than its `ttl`. */
  long: {
    callers: 3,
    slow: true,
    step: (context, caller) =>
      hold(context, { key: `long ${caller}`, ms: context.random.between(0.1, 1.5) * context.ttl })
  }
}

export const lineWorkloads: Record<string, Workload> = {
  semaphore: {
    callers: 2,
    step: (context) => hold(context, {
      key: 'pool',
      ms: context.random.between(0, 15),
      options: { permits: context.random.pick([2, 3, 3]) }
    })
  },

  'readers and writers': {
    callers: 2,
    step: (context) => hold(context, {
      key: 'document',
      ms: context.random.between(0, 15),
      options: { shared: context.random.chance(0.7) }
    })
  },

  /** A waiter that gives up, perhaps just as it is granted. */
  impatient: {
    callers: 1,
    slow: true,
    step: (context) => hold(context, {
      key: 'document',
      ms: 0,
      options: { signal: AbortSignal.timeout(Math.ceil(context.random.between(0, 60))) }
    })
  },

  order: {
    callers: 2,
    slow: true,
    step: (context) => hold(context, {
      key: 'line',
      ms: 8,
      options: { ttl: PATIENT_TTLS * context.ttl, priority: context.random.pick([0, 0, 0, 0, 1, -1]) },
      // It travels in the request's batch and behind it, so a refusal proves the arrival.
      confirmArrival: async () => {
        const lease = await context.app.locks.tryAcquire('line')
        await lease?.release()
        if (lease !== null) throw new Error('The request before it did not arrive')
      }
    })
  }
}

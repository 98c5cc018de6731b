import { setTimeout as sleep } from 'node:timers/promises'
import type { Lease } from '../../../index.js'
import { time } from '../history.js'
import { type Context, type Loan, type Workload, workWhileValid } from './context.js'

const KEY = 'lent'

/** Works for about `ms` under one copy of a lease, and records for how long that copy was valid. */
async function useCopy ({ record }: Context, { key, fence, askedAt }: Loan, lease: Lease, ms: number): Promise<void> {
  const at = await workWhileValid(lease.signal, ms)
  if (at !== undefined) record({ type: 'copy', key, fence, askedAt, at })
}

/** Makes one call on a loan, and records whether the store still took it for the holder. */
async function tryCall (
  { record }: Context, loan: Loan, call: 'extend' | 'release', send: () => Promise<boolean>
): Promise<void> {
  const { key, fence } = loan
  const sentAt = time()
  if (call === 'release') record({ type: 'releasing', key, fence, at: sentAt })
  const held = await send()
  record({ type: 'handle', call, key, fence, held, askedAt: loan.askedAt, sentAt, at: time() })
}

function isHeld (extension: Promise<void>): Promise<boolean> {
  return extension.then(() => true, (error) => {
    if (error.code !== 'FST_COORD_LOCK_LOST') throw error
    return false
  })
}

export const handleWorkloads: Record<string, Workload> = {
  /** Takes the lock and gives out its handle. It mostly works on until a borrower's release aborts its signal. */
  lender: {
    callers: 1,
    slow: true,
    async step (context) {
      const { app, random, record, ttl, stopping } = context
      const askedAt = time()
      const lease = await app.locks.acquire(KEY, { renew: random.chance(0.7), wait: Infinity, signal: stopping })
      const { key, fence } = lease
      const at = time()
      // As an ordinary holder it counts only until now, since a copy can release it from here on.
      record({ type: 'hold', key, fence, permits: 1, askedAt, at, until: lease.signal.aborted ? undefined : at })
      const loan = { key, fence, askedAt, handle: lease.handle, lender: context.name }
      context.lend(loan)
      await useCopy(context, loan, lease, random.chance(0.3) ? random.between(0, 40) : 1.5 * ttl)
      await tryCall(context, loan, 'release', () => lease.release())
    }
  },

  /** Restores the latest handle or an old one, and extends and releases it without ever looking at its signal. */
  borrower: {
    callers: 1,
    async step (context) {
      const { app, random, record } = context
      const loan = await context.borrow(random.chance(0.7) ? 0 : Math.ceil(random.between(0, 5)))
      if (loan === null) return
      const { key, fence, askedAt, lender } = loan
      const sentAt = time()
      const lease = await app.locks.restore(loan.handle)
      const found = lease === null ? undefined : { key: lease.key, fence: lease.fence }
      const held = lease !== null
      record({ type: 'handle', call: 'restore', key, fence, held, found, lender, askedAt, sentAt, at: time() })
      if (lease === null) return

      await useCopy(context, loan, lease, random.between(0, 10))
      // By then the lock has often gone to another.
      if (random.chance(0.3)) await sleep(random.between(0, 80))
      if (random.chance(0.6)) {
        await tryCall(context, loan, 'extend', () => isHeld(lease.extend()))
        await useCopy(context, loan, lease, random.between(0, 10))
      }
      if (random.chance(0.6)) await tryCall(context, loan, 'release', () => lease.release())
    }
  }
}

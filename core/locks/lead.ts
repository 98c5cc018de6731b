import { Closing } from '../common/errors.js'
import { ignore, onAbort } from '../common/promises.js'
import { now } from '../runtime/time.js'
import type { Interruptible } from '../runtime/lifecycle.js'
import { Wait } from '../runtime/wait.js'
import type { Line } from './line.js'
import type { LockSettings } from './options.js'
import { runHolding } from '../lease/taker.js'
import type { Lease } from '../lease/types.js'
import type { Leadership } from './types.js'

const LONGEST_PAUSE_MS = 1000

/** Stands for `key` again and again, and calls `fn` for each term. */
export function lead (line: Line, key: string, fn: (lease: Lease) => unknown, settings: LockSettings): Leadership {
  const { store } = line
  const stopping = new AbortController()
  const { signal } = stopping
  const candidacy: Interruptible = { interrupt: (reason) => stopping.abort(reason) }
  const stepDown = (): void => candidacy.interrupt(new Closing('This instance has stopped leading'))

  async function serveTerm (): Promise<void> {
    const lease = await line.take(key, { ...settings, wait: Infinity, signal })
    if (lease === null || signal.aborted) return lease?.finish()
    // The lease stays renewed while `fn` winds down, so that the next leader does not overlap it.
    const stopWatching = onAbort(signal, () => lease.askToStop(signal.reason))
    await runHolding(store, lease, fn).finally(stopWatching)
  }

  async function stand (): Promise<void> {
    store.lifecycle.waits.add(candidacy)
    const stopWatching = onAbort(settings.signal, stepDown)
    while (!signal.aborted && !store.lifecycle.closing) {
      await serveTerm().catch((err: unknown) => {
        if (!signal.aborted) store.log.error({ err, key }, 'fastify-coordination: leading failed; standing again')
      })
      const pause = new Wait(store, { signal })
      await pause.sleep(now() + Math.min(settings.ttl, LONGEST_PAUSE_MS)).catch(ignore)
      pause.end()
    }
    stopWatching()
    store.lifecycle.waits.delete(candidacy)
  }

  const standing = stand()
  return {
    stop () {
      stepDown()
      return standing
    }
  }
}

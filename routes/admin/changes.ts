import { now } from '../../core/runtime/time.js'
import { Wait } from '../../core/runtime/wait.js'
import type { QueueInternals } from '../../core/title-queue/internals.js'

/** The least time between two events, however busy the queue is. */
export const CHANGE_GAP_MS = 250
/** The most, which makes up for a lost message and shows the page that its stream is alive. */
const QUIET_MS = 30_000

/** Yields now and after the queue has changed, until `signal` aborts or the app closes. Changes in between count as one. */
export async function* changes ({ store, onActivity }: QueueInternals, signal: AbortSignal): AsyncGenerator<{ type: 'change' }> {
  if (store.lifecycle.closing) return
  const gap = new Wait(store, { signal })
  const activity = new Wait(store, { signal })
  const stopListening = onActivity(() => activity.wake())
  try {
    for (;;) {
      yield { type: 'change' }
      await gap.sleep(now() + CHANGE_GAP_MS)
      await activity.sleep(now() + QUIET_MS - CHANGE_GAP_MS)
    }
  } catch (error) {
    if (!signal.aborted && !store.lifecycle.closing) throw error
  } finally {
    stopListening()
    activity.end()
    gap.end()
  }
}

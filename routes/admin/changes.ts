import { now } from '../../core/runtime/time.js'
import { Wait } from '../../core/runtime/wait.js'
import type { Store } from '../../core/store/store.js'
import type { Queue } from '../../core/title-queue/queue.js'

/** The shortest time between two events, however busy the queue is. */
export const CHANGE_GAP_MS = 250
/** An event is sent at least this often. That makes up for a lost message, and shows that the stream is alive. */
const LONGEST_GAP_MS = 30_000

/**
 * Yields at once and then after each change of one of the queues, until `signal` aborts or the app closes.
 * Changes that come close together yield one event.
 */
export async function* watchChanges (
  store: Store, queues: readonly Queue[], signal: AbortSignal
): AsyncGenerator<{ type: 'change' }> {
  if (store.lifecycle.closing) return
  const gap = new Wait(store, { signal })
  const activity = new Wait(store, { signal })
  const listening: (() => void)[] = []
  const stopListening = (): void => listening.splice(0).forEach((stop) => stop())
  try {
    for (;;) {
      // One change is enough for the next event, so the others cost this stream nothing.
      stopListening()
      listening.push(...queues.map(({ controls }) => controls.onActivity(() => {
        stopListening()
        activity.wake()
      })))
      yield { type: 'change' }
      await gap.sleep(now() + CHANGE_GAP_MS)
      await activity.sleep(now() + LONGEST_GAP_MS - CHANGE_GAP_MS)
    }
  } catch (error) {
    if (!signal.aborted && !store.lifecycle.closing) throw error
  } finally {
    stopListening()
    activity.end()
    gap.end()
  }
}

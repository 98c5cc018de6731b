import { Closing } from '../../common/errors.js'
import { onAbort, unlessAborted } from '../../common/promises.js'
import { now } from '../../runtime/time.js'
import { Wait } from '../../runtime/wait.js'
import type { TurnName } from '../backend.js'
import type { Dispatcher } from '../dispatcher.js'
import type { WaitSettings } from '../options.js'
import { hasChanged, isInLine, statusOf, type TurnSnapshot } from '../status.js'
import type { TurnStatus } from '../types.js'

/** Gives the turn once it is out of the line, or as it is when the wait is over or the app closes. */
export async function longPoll (dispatcher: Dispatcher, name: TurnName, settings: WaitSettings): Promise<TurnSnapshot> {
  const until = now() + settings.wait
  const wait = new Wait(dispatcher.store, { signal: settings.signal, resource: 'title' })
  const watcher = dispatcher.watchers.add(name, 'position', (snapshot) => {
    if (!isInLine(snapshot)) wait.wake()
  })
  const first = dispatcher.check(name)
  try {
    await wait.during(watcher.start(first))
    await wait.sleep(until)
    const { latest } = watcher
    return latest !== undefined && !isInLine(latest) ? latest : await wait.during(dispatcher.look(name))
  } catch (error) {
    if (error instanceof Closing && error !== settings.signal?.reason) return watcher.latest ?? await first
    throw error
  } finally {
    watcher.close()
    wait.end()
  }
}

/** Yields the status now and after each change, until the turn has ended or the app closes. */
export async function* statuses (
  dispatcher: Dispatcher, name: TurnName, signal: AbortSignal | undefined
): AsyncGenerator<TurnStatus> {
  const { store, settings: { taskEstimate } } = dispatcher
  signal?.throwIfAborted()
  const wait = new Wait(store, { signal, resource: 'title' })
  const watcher = dispatcher.watchers.add(name, 'position', () => wait.wake())
  // The consumer may never ask for another status, and then `finally` does not run.
  const stopListening = onAbort(signal, () => {
    watcher.close()
    wait.end()
  })
  let last: { status: TurnStatus, at: number } | undefined
  try {
    // Closing does not cut this short, so there is always a first status. A stream that reconnects keeps no hold alive.
    await unlessAborted(watcher.start(dispatcher.check(name, false)), signal)
    while (watcher.latest !== undefined) {
      const status = statusOf(name, watcher.latest, taskEstimate)
      const at = watcher.latest.title.now
      if (last === undefined || hasChanged(last.status, status, at - last.at)) {
        last = { status, at }
        yield { ...status }
      }
      signal?.throwIfAborted()
      if (status.status === 'none' || store.lifecycle.closing) return
      await wait.sleep(Infinity)
    }
  } catch (error) {
    if (!(error instanceof Closing) || error === signal?.reason) throw error
  } finally {
    stopListening()
    watcher.close()
    wait.end()
  }
}

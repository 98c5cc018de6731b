import { onAbort, sleep, startTimer, withTimeout } from './time.js'

/** This share of the idle time-out is held in reserve, for a late timer and for clocks that drift. */
const MARGIN = 0.1

export interface Checks {
  timeout: number
  /** When the client sent the latest check that got an answer, on the scale of `performance.now()`. */
  since: number
  /** Asks the server until `limit` aborts. Gives the time at which the successful try was sent. */
  check (limit: AbortSignal): Promise<number>
  onIdle (): void
}

/**
 * Checks three times in each `timeout` until `signal` aborts, and calls `onIdle` before the server can have dropped the
 * holder. A check does not wait for the one before it, which may be stuck on a dead connection.
 */
export async function keepChecking ({ timeout, since, check, onIdle }: Checks, signal: AbortSignal): Promise<void> {
  let lastAnswered = since
  const watch = (): (() => void) => startTimer(lastAnswered + timeout * (1 - MARGIN) - performance.now(), onIdle)
  let cancel = watch()
  onAbort(signal, () => cancel())

  for (let lastSent = since; ; lastSent = performance.now()) {
    await sleep(lastSent + timeout / 3 - performance.now(), signal)
    if (signal.aborted) return
    withTimeout(timeout, signal, check).then((sentAt) => {
      if (signal.aborted || sentAt < lastAnswered) return
      lastAnswered = sentAt
      cancel()
      cancel = watch()
    }, () => {})
  }
}

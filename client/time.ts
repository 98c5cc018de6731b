const LONGEST_TIMER = 2 ** 31 - 1

/** Calls `callback` after `ms`, however long that is. Returns the function that cancels it. */
export function startTimer (ms: number, callback: () => void): () => void {
  let cancelRest: (() => void) | undefined
  const timer = ms > LONGEST_TIMER
    ? setTimeout(() => { cancelRest = startTimer(ms - LONGEST_TIMER, callback) }, LONGEST_TIMER)
    : setTimeout(callback, Math.max(0, ms))
  return () => {
    clearTimeout(timer)
    cancelRest?.()
  }
}

/** Calls `listener` when `signal` aborts, or at once if it has. Returns the function that stops listening. */
export function onAbort (signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener()
  else signal?.addEventListener('abort', listener)
  return () => signal?.removeEventListener('abort', listener)
}

/** Settles as `promise` does, unless `signal` aborts first. */
export function unlessAborted<T> (promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject).finally(onAbort(signal, () => reject(signal.reason)))
  })
}

/** Resolves after `ms`, or as soon as `signal` aborts. */
export async function sleep (ms: number, signal: AbortSignal | undefined): Promise<void> {
  await withTimeout(ms, signal, (limit) => new Promise<void>((resolve) => onAbort(limit, resolve)))
}

/** Runs `work` with a signal that aborts after `ms` or with `parent`. Calling `restart` starts the `ms` again. */
export async function withTimeout<T> (
  ms: number, parent: AbortSignal | undefined, work: (signal: AbortSignal, restart: () => void) => Promise<T>
): Promise<T> {
  const controller = new AbortController()
  const timeOut = (): void => controller.abort(new DOMException(`No answer within ${ms} ms`, 'TimeoutError'))
  const start = (): (() => void) => startTimer(ms, timeOut)
  const stopListening = onAbort(parent, () => controller.abort(parent?.reason))
  let cancel = start()
  try {
    return await work(controller.signal, () => {
      cancel()
      cancel = start()
    })
  } finally {
    cancel()
    stopListening()
  }
}

/** Gives the delay after so many failures in a row. It has jitter, so that clients do not all come back at once. */
export function backoff (failures: number): number {
  return Math.min(250 * 2 ** failures, 5000) * (1 + Math.random()) / 2
}

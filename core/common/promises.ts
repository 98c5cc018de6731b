import { setImmediate } from 'node:timers'

export function ignore (): void {}

/** Calls `step` once the running code has returned. Unlike `queueMicrotask`, it works under faked timers. */
export function soon (step: () => void): void {
  void Promise.resolve().then(step)
}

/** Resolves in the next pass of the event loop, also while a test has faked the global timers. */
export function nextPass (): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve))
}

/** A promise, with the functions that settle it. */
export interface Deferred<T> {
  promise: Promise<T>
  resolve: (value: T | PromiseLike<T>) => void
  reject: (reason: unknown) => void
}

export function deferred<T = void> (): Deferred<T> {
  let resolve: Deferred<T>['resolve'] = ignore
  let reject: Deferred<T>['reject'] = ignore
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue
    reject = onError
  })
  return { promise, resolve, reject }
}

const abortListeners = new WeakMap<AbortSignal, Set<(reason: unknown) => void>>()

/**
 * Calls `listener` with the reason when `signal` aborts, or at once if it has. Returns the function that stops
 * listening. All listeners of a signal share one real listener, since Node.js searches a signal's own list on every
 * change, and warns when it has more than ten.
 */
export function onAbort (signal: AbortSignal | undefined, listener: (reason: unknown) => void): () => void {
  if (signal === undefined) return ignore
  if (signal.aborted) {
    listener(signal.reason)
    return ignore
  }
  const listeners = abortListeners.get(signal) ?? new Set()
  if (listeners.size === 0) {
    abortListeners.set(signal, listeners)
    signal.addEventListener('abort', dispatchAbort)
  }
  listeners.add(listener)
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener('abort', dispatchAbort)
  }
}

function dispatchAbort (this: AbortSignal): void {
  for (const listener of abortListeners.get(this) ?? []) listener(this.reason)
}

/** Settles as `promise` does, unless `signal` aborts first. */
export function unlessAborted<T> (promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) return promise
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject).finally(onAbort(signal, reject))
  })
}

/**
 * Calls `next` with `value` at once, or with its result if it is a promise. Hot paths use this, since every `await`
 * would cost them a promise.
 */
export function whenKnown<Value, Result> (
  value: Value | PromiseLike<Value>, next: (known: Value) => Result | Promise<Result>
): Result | Promise<Result> {
  const isPromised = typeof (value as Partial<PromiseLike<Value>> | undefined)?.then === 'function'
  return isPromised ? Promise.resolve(value).then(next) : next(value as Value)
}

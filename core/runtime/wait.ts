import type { AsyncResource } from 'node:async_hooks'
import { ignore, onAbort } from '../common/promises.js'
import { type Resource, telemetry } from '../common/telemetry.js'
import type { Alarm } from './clock.js'
import type { Interruptible } from './lifecycle.js'
import type { Runtime } from './runtime.js'
import { now } from './time.js'

export interface WaitOptions {
  /** The topic whose messages end a `sleep`. */
  topic?: string | undefined
  signal?: AbortSignal | undefined
  /** When to give up, on the scale of `now()`, and with which error. */
  deadline?: { at: number, error: () => unknown } | undefined
  /** What a caller is waiting for. The wait then has a span, from its first sleep. Unset for background waits. */
  resource?: Resource | undefined
  /** The caller's context, for that span, if it is not the context of the first sleep. */
  context?: AsyncResource | undefined
}

/**
 * A caller's wait for something in the store. The caller asks the store through `during`, calls `sleep` until a message
 * or the deadline that blocks it, and asks again. Both methods reject once the signal aborts, the deadline passes or
 * closing begins. Await one at a time, and always call `end`.
 */
export class Wait implements Interruptible {
  readonly #runtime: Runtime
  readonly #sleepAlarm: Alarm
  readonly #deadline: Alarm | undefined
  readonly #stopWatchingSignal: () => void
  readonly #resource: Resource | undefined
  readonly #context: AsyncResource | undefined
  #endSpan: ((interrupted?: { reason: unknown }) => void) | undefined
  #stopListening = ignore
  #unread: { message: unknown } | undefined
  #interrupted: { reason: unknown } | undefined
  #wake: ((message: unknown) => void) | undefined
  #reject: (reason: unknown) => void = ignore

  constructor (runtime: Runtime, { topic, signal, deadline, resource, context }: WaitOptions) {
    this.#runtime = runtime
    this.#resource = resource
    this.#context = context
    this.#sleepAlarm = runtime.clock.alarm(() => this.wake(), true)
    this.#deadline = deadline && runtime.clock.alarm(() => this.interrupt(deadline.error())).set(deadline.at)
    this.#stopWatchingSignal = onAbort(signal, (reason) => this.interrupt(reason))
    runtime.lifecycle.waits.add(this)
    if (topic !== undefined) this.listen(topic)
  }

  /** Listens to `topic` in place of the earlier one. */
  listen (topic: string): void {
    this.#stopListening()
    this.#unread = undefined
    this.#stopListening = this.#runtime.wakeups.listen(topic, (message) => this.wake(message))
  }

  /** Settles as `call` does, unless the wait is interrupted first. */
  during<T> (call: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      call.then(resolve, reject)
      this.#reject = reject
      if (this.#interrupted !== undefined) reject(this.#interrupted.reason)
    })
  }

  /** Resolves with the latest message since the last sleep, or with `undefined` at `until`. */
  sleep (until: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#interrupted !== undefined) return reject(this.#interrupted.reason)
      this.#reject = reject
      const unread = this.#unread
      this.#unread = undefined
      if (unread !== undefined) return resolve(unread.message)
      this.#wake = resolve
      if (this.#resource !== undefined) this.#endSpan ??= telemetry?.waiting(this.#resource, this.#context)
      // Even an endless sleep sets the alarm, since the alarm is what keeps the process alive.
      this.#sleepAlarm.set(Math.min(until, now() + Number.MAX_SAFE_INTEGER))
    })
  }

  /** Ends the current sleep, or the next one. */
  wake (message?: unknown): void {
    const wake = this.#wake
    this.#wake = undefined
    this.#sleepAlarm.clear()
    if (wake === undefined) this.#unread = { message }
    else wake(message)
  }

  interrupt (reason: unknown): void {
    this.#interrupted ??= { reason }
    this.#reject(this.#interrupted.reason)
  }

  /** Stops listening and clears the alarms. */
  end (): void {
    this.#endSpan?.(this.#interrupted)
    this.#endSpan = ignore
    this.#sleepAlarm.clear()
    this.#deadline?.clear()
    this.#stopListening()
    this.#stopWatchingSignal()
    this.#runtime.lifecycle.waits.delete(this)
  }
}

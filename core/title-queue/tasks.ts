import { describe, LockLost, Timeout } from '../common/errors.js'
import { deferred, ignore, onAbort, unlessAborted } from '../common/promises.js'
import { checkedController } from '../common/signals.js'
import { telemetry } from '../common/telemetry.js'
import type { Lease } from '../lease/types.js'
import type { Locks } from '../locks/types.js'
import type { Alarm } from '../runtime/clock.js'
import { now } from '../runtime/time.js'
import { Renewal } from '../runtime/renewal.js'
import type { Store } from '../store/store.js'
import type { News, QueueBackend, Task, TaskOutcome } from './backend.js'
import { decodeData } from './input.js'
import type { QueueSettings } from './options.js'
import { turnEnded } from './status.js'
import type { Prepare } from './types.js'

const RETRY_MS = 250

/** Runs `prepare` for ready turns, each under a lease of the queue's task slot. */
export class TaskRunner {
  readonly #store: Store
  readonly #backend: QueueBackend
  readonly #name: string
  readonly #settings: QueueSettings
  readonly #prepare: Prepare
  readonly #slots: Locks
  readonly #retry: Alarm
  /** By the fence of their slot. */
  readonly #running = new Map<number, AbortController>()
  readonly #renewals = new Set<Renewal>()
  #wanted = false
  #seeking = false

  constructor (store: Store, backend: QueueBackend, slots: Locks, name: string, settings: QueueSettings, prepare: Prepare) {
    this.#store = store
    this.#backend = backend
    this.#name = name
    this.#settings = settings
    this.#prepare = prepare
    this.#slots = slots
    this.#retry = store.clock.alarm(() => {
      this.#seeking = false
      this.#wanted = true
      this.#seek()
    })
  }

  onNews ({ startable, stopped = [] }: News): void {
    for (const { fence, reason } of stopped) {
      this.#store.background.run(() => this.#running.get(Number(fence))?.abort(turnEnded(reason)))
    }
    this.#wanted ||= startable
    this.#seek()
  }

  /** Asks whether each running task is still its turn's, since the news of a turn's end may have been missed. */
  recheck (): void {
    for (const renewal of this.#renewals) renewal.extend(this.#settings.ttl).catch(ignore)
  }

  /** Lines up for one slot at a time, and only while a turn may be ready. */
  #seek (): void {
    const { concurrency, ttl } = this.#settings
    if (!this.#wanted || this.#seeking || this.#running.size >= concurrency || this.#store.lifecycle.closing) return
    this.#seeking = true
    let seated = false
    this.#slots.run(this.#name, (slot) => {
      seated = true
      return this.#use(slot)
    }, { permits: concurrency, ttl, wait: Infinity }).then(() => this.#seek(), () => {
      if (seated) this.#seek()
      else this.#retry.set(now() + RETRY_MS)
    })
  }

  async #use (slot: Lease): Promise<void> {
    // The news of `start` says whether more turns are ready.
    this.#seeking = this.#wanted = false
    if (this.#store.lifecycle.closing) return
    const { fence } = slot
    const { ttl, attempts, pauseAfterFailures: pauseAfter, concurrency } = this.#settings
    const controller = checkedController(() => slot.signal.aborted)
    // Before the start, since the news of the turn's end can overtake its reply.
    this.#running.set(fence, controller)
    try {
      const since = now()
      const task = await this.#backend.start({ fence, ttl, attempts, pauseAfter, concurrency })
      if (task !== undefined) await this.#perform(task, slot, controller, since)
    } finally {
      this.#running.delete(fence)
    }
  }

  async #perform (task: Task, slot: Lease, controller: AbortController, since: number): Promise<void> {
    const { background, clock, lifecycle, log } = this.#store
    const { ttl, prepareTimeout } = this.#settings
    const { signal } = controller
    const { fence } = slot
    const { userId, titleId, attempt } = task
    const renewal = new Renewal(clock, {
      prolong: (ms) => this.#backend.prolong(task, fence, ms),
      onLoss: () => new LockLost(`The task for title ${describe(titleId)} is no longer this instance's`)
    }, { ttl, renew: true, maxHold: Infinity }, since)
    this.#renewals.add(renewal)
    // Both signals read the clock, so an instance that was frozen finds out here, even before its timers have run.
    const isLost = (): boolean => slot.signal.aborted || renewal.signal.aborted
    const finish = (outcome: TaskOutcome): Promise<void> => {
      renewal.stop()
      this.#renewals.delete(renewal)
      return this.#store.retryInBackground(() => this.#backend.finish(task, fence, outcome), ttl)
    }
    if (isLost() || signal.aborted || lifecycle.closing) return finish('unstarted')

    for (const source of [slot.signal, renewal.signal]) onAbort(source, (reason) => controller.abort(reason))
    const timeout = clock.alarm(() => {
      controller.abort(new Timeout(`The task for title ${describe(titleId)} took longer than ${prepareTimeout} ms`))
    }).set(now() + prepareTimeout)
    const recordTask = telemetry?.preparing(this.#name)
    // Closing waits for the task itself, since one that ignores its signal can outlast its slot.
    const work = lifecycle.during(background.run(async () => {
      return this.#prepare({ userId, titleId, data: decodeData(task.data), attempt }, { signal, fence })
    }))
    const outcome = await unlessAborted(work, signal).then((): TaskOutcome => 'done', (err: unknown): TaskOutcome => {
      log[err === signal.reason && !(err instanceof Timeout) ? 'info' : 'warn']?.(
        { err, queue: this.#name, userId, titleId, attempt }, 'fastify-coordination: a prepare task did not succeed')
      return 'failed'
    })
    timeout.clear()
    const ending = isLost() ? 'lost' : outcome
    recordTask?.(ending)
    await Promise.all([finish(ending), this.#outlast(work, slot)])
  }

  /** Keeps the slot until an aborted task has settled, so that the next one does not overlap it. */
  async #outlast (work: Promise<unknown>, slot: Lease): Promise<void> {
    const { promise, resolve } = deferred()
    const patience = this.#store.clock.alarm(resolve).set(now() + this.#settings.prepareTimeout)
    await unlessAborted(Promise.race([work, promise]), slot.signal).catch(ignore)
    patience.clear()
  }
}

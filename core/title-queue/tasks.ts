import { describe, LockLost, messageOf, Timeout } from '../common/errors.js'
import { deferred, ignore, onAbort, unlessAborted } from '../common/promises.js'
import { checkedController } from '../common/signals.js'
import { reportSlip } from '../common/slips.js'
import { telemetry } from '../common/telemetry.js'
import type { HeldLease } from '../lease/lease.js'
import { runHolding } from '../lease/taker.js'
import type { createLocks } from '../locks/locks.js'
import type { Alarm } from '../runtime/clock.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { News, OutcomeDetails, QueueBackend, Task, TaskOutcome, TaskSettings } from './backend.js'
import { decodeData } from './input/ids.js'
import { ownerOf } from './input/who.js'
import type { QueueSettings } from './options.js'
import { turnEnded } from './status.js'
import type { PrepareContext } from './types.js'

const RETRY_MS = 250

/** Where task slots come from. A queue's slots are the permits of the lock that has its name. */
export type Slots = Pick<ReturnType<typeof createLocks>, 'source' | 'defaults'>

/** A slot that this instance holds, and what it is used for. */
interface Assignment {
  readonly slot: HeldLease
  /** The task gets this controller's signal. */
  readonly controller: AbortController
  /** This is set from the reply to `start` until the outcome is sent. */
  task?: Task | undefined
  /** Whether the store has said that the task is no longer its turn's. */
  replaced?: boolean
}

/**
 * Runs `prepare` and `cleanup`, each time under the lease of a task slot. That lease alone decides how long a task
 * can be trusted, and each of its renewals also prolongs the deadline that is stored with the turn.
 */
export class TaskRunner {
  readonly #store: Store
  readonly #backend: QueueBackend
  readonly #name: string
  readonly #settings: QueueSettings
  readonly #kinds: Pick<TaskSettings, 'prepares' | 'cleans'>
  readonly #slots: Slots
  readonly #retry: Alarm
  /** The assignments, by the fence of their slot. */
  readonly #assignments = new Map<number, Assignment>()
  #turnMayBeReady = false
  #waitingForSlot = false

  constructor (store: Store, backend: QueueBackend, slots: Slots, name: string, settings: QueueSettings) {
    this.#store = store
    this.#backend = backend
    this.#name = name
    this.#settings = settings
    this.#kinds = { prepares: typeof settings.prepare === 'function', cleans: typeof settings.cleanup === 'function' }
    this.#slots = slots
    this.#retry = store.clock.alarm(() => {
      this.#waitingForSlot = false
      this.#turnMayBeReady = true
      this.#runIfNeeded()
    })
  }

  /** Aborts the tasks whose turn has ended, and asks for a slot if a turn is ready. */
  onNews ({ startable, cleanable = false, stopped = [] }: News): void {
    for (const { fence, reason } of stopped) this.#abort(this.#assignments.get(Number(fence)), turnEnded(reason))
    this.#turnMayBeReady ||= (startable && this.#kinds.prepares) || (cleanable && this.#kinds.cleans)
    this.#runIfNeeded()
  }

  /** Asks whether each running task is still its turn's, since the news of a turn's end may have been missed. */
  recheck (): void {
    for (const assignment of this.#assignments.values()) this.#prolong(assignment)?.catch(ignore)
  }

  /** An instance waits for one slot at a time, and only while a turn may be ready. */
  #runIfNeeded (): void {
    if (!this.#turnMayBeReady || this.#waitingForSlot || this.#store.lifecycle.closing) return
    if (this.#assignments.size < this.#settings.concurrency) void this.#takeSlotAndRun()
  }

  async #takeSlotAndRun (): Promise<void> {
    const { concurrency, ttl } = this.#settings
    const { source, defaults } = this.#slots
    this.#waitingForSlot = true
    const taking = source.take(this.#name, { ...defaults, permits: concurrency, ttl, wait: Infinity })
    telemetry?.asking(source.resource, taking)
    const slot = await taking.catch(() => null)
    if (slot === null) return void this.#retry.set(now() + RETRY_MS)
    // The news of `start` will say whether more turns are ready.
    this.#waitingForSlot = this.#turnMayBeReady = false
    await runHolding(this.#store, slot, () => this.#startTask(slot)).catch(ignore)
    this.#runIfNeeded()
  }

  async #startTask (slot: HeldLease): Promise<void> {
    if (this.#store.lifecycle.closing) return
    const { fence } = slot
    const { ttl, attempts, pauseAfterFailures: pauseAfter, concurrency } = this.#settings
    const assignment: Assignment = { slot, controller: checkedController(() => slot.loss) }
    // The assignment is listed before the start, since the news of the turn's end can overtake the reply.
    this.#assignments.set(fence, assignment)
    try {
      const starting = this.#backend.start({ fence, ttl, attempts, pauseAfter, concurrency, ...this.#kinds })
      // A renewal during the start must reach the task too, or the slot would be trusted past the task's deadline.
      const prolong = (): Promise<void> | undefined => this.#prolong(assignment)
      slot.alsoProlong = () => assignment.task === undefined ? starting.then(prolong) : prolong()
      assignment.task = await starting
      if (assignment.task !== undefined) await this.#runTask(assignment, assignment.task)
    } finally {
      this.#assignments.delete(fence)
    }
  }

  async #runTask (assignment: Assignment, task: Task): Promise<void> {
    const { background, clock, lifecycle, log } = this.#store
    const { prepareTimeout } = this.#settings
    const { slot, controller } = assignment
    const { signal } = controller
    const { titleId, unit, attempt, cleansAfter } = task
    if (isLost(assignment) || signal.aborted || lifecycle.closing) return this.#finish(assignment, task, 'unstarted')

    const kind = cleansAfter === undefined ? 'prepare' : 'cleanup'
    onAbort(slot.signal, (reason) => controller.abort(reason))
    const timeout = clock.alarm(() => {
      controller.abort(new Timeout(`The task for title ${describe(titleId)} took longer than ${prepareTimeout} ms`))
    }).set(now() + prepareTimeout)
    const recordTask = telemetry?.startingTask(this.#name, kind)
    // Closing waits for the task itself, since one that ignores its signal can outlast its slot.
    const work = lifecycle.during(background.run(async () => this.#call(task, { signal, fence: slot.fence })))
    const why = await unlessAborted(work, signal).then(reportFalse, (err: unknown) => {
      const level = err === signal.reason && !(err instanceof Timeout) ? 'info' : 'warn'
      const details = { err, queue: this.#name, ...ownerOf((cleansAfter ?? task).who), titleId, unit, attempt }
      log[level]?.(details, `fastify-coordination: a ${kind} task did not succeed`)
      return messageOf(err)
    }) ?? undefined
    timeout.clear()
    const outcome = isLost(assignment) ? 'lost' : why === undefined ? 'done' : 'failed'
    recordTask?.(outcome)
    // Reporting a `prepare` as done grants the title, and starts the hold.
    if (!signal.aborted) return this.#finish(assignment, task, outcome, { why })

    // The store may wait until the task has really stopped. A task that loses its slot first is then left to lapse.
    const reporting = this.#report(task, slot.fence, outcome, { why, stillRunning: true })
    const [settled] = await Promise.all([this.#keepSlotUntilSettled(slot, work), reporting])
    if (settled) await this.#finish(assignment, task, outcome, { why })
    assignment.task = undefined
  }

  #call ({ who, titleId, unit, data, attempt, cleansAfter }: Task, context: PrepareContext): unknown {
    const { prepare, cleanup } = this.#settings
    const owner = ownerOf(cleansAfter?.who ?? who)
    const turn = { ...owner, titleId, ...unit !== undefined && { unit }, data: decodeData(data), attempt }
    if (cleansAfter === undefined) return typeof prepare === 'function' && prepare(turn, context)
    return typeof cleanup === 'function' && cleanup({ ...turn, reason: cleansAfter.reason }, context)
  }

  /** Prolongs the turn's deadline, and aborts the task if that is refused. Gives a promise only if it has to wait. */
  #prolong (assignment: Assignment): Promise<void> | undefined {
    const { task } = assignment
    if (task === undefined) return undefined
    const onAnswer = (prolonged: boolean): undefined => {
      if (prolonged || assignment.task === undefined) return
      assignment.replaced = true
      this.#abort(assignment, new LockLost(`The task for title ${describe(task.titleId)} is no longer this instance's`))
    }
    const answer = this.#backend.prolong(task, assignment.slot.fence, this.#settings.ttl)
    return typeof answer === 'boolean' ? onAnswer(answer) : answer.then(onAnswer)
  }

  #abort (assignment: Assignment | undefined, reason: Error): void {
    this.#store.background.run(() => assignment?.controller.abort(reason))
  }

  #finish (assignment: Assignment, task: Task, outcome: TaskOutcome, details: OutcomeDetails = {}): Promise<void> {
    assignment.task = assignment.slot.alsoProlong = undefined
    return this.#report(task, assignment.slot.fence, outcome, details)
  }

  #report (task: Task, fence: number, outcome: TaskOutcome, details: OutcomeDetails): Promise<void> {
    return this.#store.retryInBackground(() => this.#backend.finish(task, fence, outcome, details), this.#settings.ttl)
  }

  /**
   * An aborted task keeps its slot for one more `prepareTimeout` at most, so that the next one does not overlap it.
   * Gives false if the slot was lost first.
   */
  async #keepSlotUntilSettled (slot: HeldLease, work: Promise<unknown>): Promise<boolean> {
    const { promise: timedOut, resolve } = deferred()
    const timeout = this.#store.clock.alarm(resolve).set(now() + this.#settings.prepareTimeout)
    const over = Promise.race([work.catch(ignore), timedOut])
    return unlessAborted(over, slot.signal).then(() => true, () => false).finally(() => timeout.clear())
  }
}

/** `loss` reads the clock, so an instance that was frozen finds out here, even before its timers have run. */
function isLost ({ slot, replaced }: Assignment): boolean {
  return slot.loss !== undefined || replaced === true
}

function reportFalse (result: unknown): void {
  if (result !== false) return
  reportSlip('task', 'a prepare or cleanup task returned false, which counts as success. To fail, it must throw.')
}

import { duration } from '../common/durations.js'
import { Cooldown, describe, QueueFull, retryAfter, TooManyTurns } from '../common/errors.js'
import { assertFunction, readOptions } from '../common/options.js'
import { unlessAborted } from '../common/promises.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { ExpectedHold, LineSnapshot, Refusal, TurnName, TurnSettings } from './backend.js'
import { Controls, type Lead } from './controls.js'
import type { Dispatcher } from './dispatcher.js'
import { encodeData, toFence } from './input/ids.js'
import { IGNORED, namedFence, refuseOptions } from './input/members.js'
import { type QueueSettings, requestChecks, runChecks, waitChecks, watchChecks } from './options.js'
import { TurnRun } from './run.js'
import {
  aboutTurn, grantedStatus, notHolder, statusOf, statusOfGrant, type TurnSnapshot, turnSnapshotOf
} from './status.js'
import { unknownTitle } from './titles/known-titles.js'
import { unitInTwoTitles } from './titles/units.js'
import type {
  GrantedStatus, NoTurnStatus, TitleQueue, TurnId, TurnRelease, TurnReleaseResult, TurnRequest, TurnStatus
} from './types.js'
import { longPoll, statuses } from './watching/waits.js'

const extension = duration()

/** What the caller decides of a turn. */
type Terms = Pick<TurnSettings, 'data' | 'idleTimeout' | 'priority' | 'stopTimeout'>

/**
 * One title queue on this instance. Its methods check their input, and turn the backend's answers into statuses.
 * Users get only its `face`, whose methods are documented in `TitleQueue`. The routes and the guard use the rest too.
 */
export class Queue {
  readonly name: string
  readonly store: Store
  readonly settings: QueueSettings
  /** What operators do to the queue. */
  readonly controls: Controls
  readonly #dispatcher: Dispatcher

  constructor (dispatcher: Dispatcher, lead: Lead) {
    this.name = dispatcher.name
    this.store = dispatcher.store
    this.settings = dispatcher.settings
    this.controls = new Controls(dispatcher, lead)
    this.#dispatcher = dispatcher
  }

  readonly face: TitleQueue = {
    request: (turn, options) => this.request(turn, options, false),

    check: async (turn, options) => {
      const dispatcher = this.#dispatcher
      const [name, fence] = [dispatcher.nameOf(turn, IGNORED.check, options), namedFence(turn)]
      if (options === undefined) return this.#answer(name, this.#statusOf(name, await dispatcher.check(name)), fence)
      const { wait, signal } = readOptions(options, waitChecks, { wait: 0, signal: undefined })
      signal?.throwIfAborted()
      const snapshot = wait > 0 && fence === undefined && !this.store.lifecycle.closing
        ? longPoll(dispatcher, name, { wait, signal })
        : unlessAborted(dispatcher.check(name), signal)
      return this.#answer(name, this.#statusOf(name, await snapshot), fence)
    },

    release: (turn, options?: unknown) => this.#end('release', turn, options),
    kick: (turn, options?: unknown) => this.#end('kick', turn, options),

    extend: async (turn, by) => {
      const [name, fence] = [this.#dispatcher.nameOf(turn, IGNORED.extend, by && { by }), toFence(turn.fence)]
      const ms = by === undefined ? undefined : extension(by, 'by')
      const result = await this.#dispatcher.call((backend) => backend.extend(name, ms, { fence }))
      return typeof result === 'object' ? grantedStatus(name, result.hold, result.now) : this.#refuseNonHolder(name)
    },

    run: async (turn, fn, options) => {
      const name = this.#dispatcher.nameOf(turn, IGNORED.run, options)
      assertFunction(fn)
      const given = readOptions(options, runChecks, { wait: Infinity, signal: undefined, priority: 0 })
      given.signal?.throwIfAborted()
      const { idleTimeout, stopTimeout } = this.settings
      const terms = { data: encodeData(turn.data), idleTimeout, priority: given.priority, stopTimeout }
      return TurnRun.perform(this.#dispatcher, name, () => this.#join(name, terms, true), fn, given)
    },

    watch: (turn, options) => {
      const dispatcher = this.#dispatcher
      const [name, fence] = [dispatcher.nameOf(turn, IGNORED.watch, options), namedFence(turn)]
      const { signal } = readOptions(options, watchChecks, { signal: undefined })
      this.store.lifecycle.assertUsable()
      const all = statuses(dispatcher, name, signal)
      return fence === undefined && !dispatcher.titles.isInDoubt(name.titleId) ? all : this.#answers(name, all, fence)
    },

    list: () => this.controls.list(),
    line: (titleId, options) => this.controls.line(titleId, options),
    pause: (options) => this.controls.pause(options),
    resume: (options) => this.controls.resume(options),
    configure: (titleId, configuration, options) => this.controls.configure(titleId, configuration, options),
    history: (options) => this.controls.history(options),
    consume: (name, handler) => this.controls.consume(name, handler),
    consumers: () => this.controls.consumers()
  }

  /** Has the queue take up what the store holds, and its share of the work. */
  start (): Promise<void> {
    return this.#dispatcher.start()
  }

  /** A holder who is `working` promises to say when the work has stopped, by a release with the fence. */
  async request (turn: TurnRequest, options: unknown, working: boolean): Promise<TurnStatus> {
    const name = this.#dispatcher.nameOf(turn, IGNORED.request, options)
    const given = readOptions(options, requestChecks, { idleTimeout: this.settings.idleTimeout, priority: 0 })
    const stopTimeout = working ? this.settings.stopTimeout : 0
    const terms = { data: encodeData(turn.data), idleTimeout: given.idleTimeout, priority: given.priority, stopTimeout }
    // The reply's news starts the turn's task, through `Dispatcher.onNews`.
    return this.#statusOf(name, await this.#dispatcher.call(() => this.#join(name, terms, false), true))
  }

  /** Rejects with `NOT_HOLDER` unless the user holds the title now. */
  async assertHolder (turn: TurnRelease): Promise<void> {
    const [name, fence] = [this.#dispatcher.nameOf(turn, IGNORED.guard), toFence(turn.fence)]
    const { turn: view } = await this.#dispatcher.check(name)
    const holds = view.stage === 'granted' && (fence === undefined || Number(view.fence) === fence)
    if (!holds) await this.#refuseNonHolder(name)
  }

  /** Extends the hold only if it is the `expected` one, so that a request which is repeated extends it once. */
  async extendOnce (turn: TurnId, expected: ExpectedHold): Promise<GrantedStatus | 'already-extended'> {
    const name = this.#dispatcher.nameOf(turn, IGNORED.extend)
    const result = await this.#dispatcher.call((backend) => backend.extend(name, undefined, expected))
    if (result === undefined) return this.#refuseNonHolder(name)
    return result === 'already-extended' ? result : grantedStatus(name, result.hold, result.now)
  }

  /** Tells why the user's turn ended, if it did so within the last `ms` and no other has begun. */
  async endedWithin (turn: TurnId, ms: number): Promise<NoTurnStatus | undefined> {
    const name = this.#dispatcher.nameOf(turn, IGNORED.check)
    const snapshot = await this.#dispatcher.check(name)
    const { turn: view, title } = snapshot
    if (view.stage !== 'none' || view.endedAt === undefined || view.endedAt <= title.now - ms) return undefined
    return this.#statusOf(name, snapshot) as NoTurnStatus
  }

  /** Puts the turn in line. With `onlyNew`, a user who has this turn already is refused. */
  async #join (name: TurnName, terms: Terms, onlyNew: boolean): Promise<TurnSnapshot> {
    const { titles, units } = this.#dispatcher
    if (titles.isNew(name.titleId)) await titles.assertKnown(name.titleId)
    const askedAt = now()
    let result = await this.#sendRequest(name, terms, onlyNew)
    if ('refused' in result && result.refused === 'unit') {
      await units.move(result, name.titleId)
      result = await this.#sendRequest(name, terms, onlyNew)
    }
    if ('refused' in result) throw refusalError(result, name, this.settings)
    return turnSnapshotOf(result, 0, askedAt)
  }

  #sendRequest (name: TurnName, terms: Terms, onlyNew: boolean): Promise<LineSnapshot | Refusal> {
    const { settings } = this
    const { titles, units } = this.#dispatcher
    const hold = settings.hold(name.titleId)
    return this.#dispatcher.use().request(name, {
      data: terms.data,
      hold,
      stretch: Math.max(0, (settings.maxHold ?? 0) - hold),
      capacity: settings.capacity(name.titleId),
      idleTimeout: terms.idleTimeout,
      needsTask: settings.prepare !== undefined,
      priority: terms.priority,
      stopTimeout: terms.stopTimeout
    }, {
      maxWaiters: Math.min(settings.maxWaiters, Number.MAX_SAFE_INTEGER),
      maxPerUser: settings.maxPerUser === Infinity ? 0 : settings.maxPerUser,
      onlyNew,
      units: titles.isInDoubt(name.titleId) ? undefined : units.forRequest(name.titleId),
      title: titles.condition(name.titleId)
    })
  }

  async #end (method: 'release' | 'kick', turn: TurnRelease, options: unknown): Promise<TurnReleaseResult> {
    refuseOptions(method, options)
    const reason = method === 'kick' ? 'kicked' : undefined
    const [name, fence] = [this.#dispatcher.nameOf(turn, IGNORED.end), toFence(turn.fence)]
    const stopped = method === 'release' && fence !== undefined
    const result = await this.#dispatcher.call((backend) => backend.release(name, { reason, fence, stopped }))
    if (result === 'none') await this.#dispatcher.assertKnown(name)
    return result
  }

  /** Rejects with `UNKNOWN_TITLE` if that is why the user holds nothing, and otherwise with `NOT_HOLDER`. */
  async #refuseNonHolder (name: TurnName): Promise<never> {
    await this.#dispatcher.assertKnown(name)
    throw notHolder(name)
  }

  #statusOf (name: TurnName, snapshot: TurnSnapshot): TurnStatus {
    return statusOf(name, snapshot, this.settings.taskEstimate)
  }

  /** Gives the status that a reader is to see. A reader who names a `fence` asks only about that grant. */
  #answer (name: TurnName, status: TurnStatus, fence: number | undefined): TurnStatus | Promise<TurnStatus> {
    const { titles } = this.#dispatcher
    const mayBeUnknown = status.status === 'none' && status.reason === 'not-requested' && titles.isInDoubt(name.titleId)
    return mayBeUnknown ? titles.assertKnown(name.titleId).then(() => status) : statusOfGrant(name, status, fence)
  }

  async* #answers (
    name: TurnName, all: AsyncIterable<TurnStatus>, fence: number | undefined
  ): AsyncGenerator<TurnStatus> {
    for await (const seen of all) {
      const status = await this.#answer(name, seen, fence)
      yield status
      if (status.status === 'none') return
    }
  }
}

function refusalError (refusal: Refusal, name: TurnName, { maxWaiters, maxPerUser }: QueueSettings): Error {
  const { titleId } = name
  const [title, about] = [`title ${describe(titleId)}`, aboutTurn(name)]
  switch (refusal.refused) {
    case 'full':
      return retryAfter(5000, new QueueFull(`The queue is full: ${maxWaiters} turns are waiting`))
    case 'exists':
      return new TooManyTurns(`The user already has a turn for ${title}`, about)
    case 'too-many':
      return new TooManyTurns(`The user already has as many turns as one user may have, which is ${maxPerUser}`, about)
    case 'unknown-title':
      return unknownTitle(titleId)
    case 'unit':
      return unitInTwoTitles(refusal, titleId)
    case 'cooldown': {
      const message = `The user has just held ${title}; ask again in ${Math.ceil(refusal.retryAfterMs / 1000)} s`
      return retryAfter(refusal.retryAfterMs, new Cooldown(message, about))
    }
  }
}

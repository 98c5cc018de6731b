import { duration } from '../common/durations.js'
import { Cooldown, describe, QueueFull, retryAfter, TooManyTurns } from '../common/errors.js'
import { assertFunction, readOptions } from '../common/options.js'
import { unlessAborted } from '../common/promises.js'
import { now } from '../runtime/time.js'
import type { Store } from '../store/store.js'
import type { LineSnapshot, Refusal, ReleaseOptions, TurnName, TurnSettings } from './backend.js'
import type { Dispatcher } from './dispatcher.js'
import { encodeData, toFence } from './input.js'
import { unknownTitle } from './known-titles.js'
import { IGNORED, namedFence, refuseOptions } from './members.js'
import type { Operations } from './operations.js'
import { type QueueSettings, requestChecks, runChecks, waitChecks, watchChecks } from './options.js'
import { TurnRun } from './run.js'
import {
  aboutTurn, grantedStatus, notHolder, statusOf, statusOfGrant, type TurnSnapshot, turnSnapshotOf
} from './status.js'
import type { TitleQueue, TurnRelease, TurnReleaseResult, TurnRequest, TurnStatus } from './types.js'
import { unitInTwoTitles } from './units.js'
import { longPoll, statuses } from './waits.js'

const extension = duration()

/** What the caller decides of a turn. */
type Terms = Pick<TurnSettings, 'data' | 'idleTimeout' | 'priority'>

/** Gives the methods for one queue's turns. They check their input and turn the backend's answers into statuses. */
export function createTurns (
  store: Store, dispatcher: Dispatcher, settings: QueueSettings
): Omit<TitleQueue, keyof Operations> {
  const { taskEstimate } = settings
  const { titles } = dispatcher

  function termsOf (turn: TurnRequest, idleTimeout: number, priority: number): Terms {
    return { data: encodeData(turn.data), idleTimeout, priority }
  }

  function send (name: TurnName, terms: Terms, onlyNew: boolean): Promise<LineSnapshot | Refusal> {
    const hold = settings.hold(name.titleId)
    return dispatcher.use().request(name, {
      data: terms.data,
      hold,
      stretch: Math.max(0, (settings.maxHold ?? 0) - hold),
      capacity: settings.capacity(name.titleId),
      idleTimeout: terms.idleTimeout,
      needsTask: settings.prepare !== undefined,
      priority: terms.priority
    }, {
      maxWaiters: Math.min(settings.maxWaiters, Number.MAX_SAFE_INTEGER),
      maxPerUser: settings.maxPerUser === Infinity ? 0 : settings.maxPerUser,
      onlyNew,
      units: titles.isInDoubt(name.titleId) ? undefined : dispatcher.units.forRequest(name.titleId),
      title: titles.condition(name.titleId)
    })
  }

  async function join (name: TurnName, terms: Terms, onlyNew: boolean): Promise<TurnSnapshot> {
    if (titles.isNew(name.titleId)) await titles.assertKnown(name.titleId)
    const askedAt = now()
    let result = await send(name, terms, onlyNew)
    if ('refused' in result && result.refused === 'unit') {
      await dispatcher.units.move(result, name.titleId)
      result = await send(name, terms, onlyNew)
    }
    if ('refused' in result) throw refusalError(result, name, settings)
    return turnSnapshotOf(result, 0, askedAt)
  }

  /** Gives a status as the caller of a read is to see it. */
  function answer (name: TurnName, status: TurnStatus, fence: number | undefined): TurnStatus | Promise<TurnStatus> {
    const mayBeUnknown = status.status === 'none' && status.reason === 'not-requested' && titles.isInDoubt(name.titleId)
    return mayBeUnknown ? titles.assertKnown(name.titleId).then(() => status) : statusOfGrant(name, status, fence)
  }

  async function* answers (
    name: TurnName, all: AsyncIterable<TurnStatus>, fence: number | undefined
  ): AsyncGenerator<TurnStatus> {
    for await (const seen of all) {
      const status = await answer(name, seen, fence)
      yield status
      if (status.status === 'none') return
    }
  }

  async function end (turn: TurnRelease, reason: ReleaseOptions['reason']): Promise<TurnReleaseResult> {
    const [name, fence] = [dispatcher.nameOf(turn, IGNORED.end), toFence(turn.fence)]
    const result = await dispatcher.call((backend) => backend.release(name, { reason, fence }))
    if (result === 'none') await dispatcher.assertKnown(name)
    return result
  }

  return {
    async request (turn, options) {
      const name = dispatcher.nameOf(turn, IGNORED.request, options)
      const given = readOptions(options, requestChecks, { idleTimeout: settings.idleTimeout, priority: 0 })
      const terms = termsOf(turn, given.idleTimeout, given.priority)
      return statusOf(name, await dispatcher.call(() => join(name, terms, false), true), taskEstimate)
    },

    async check (turn, options) {
      const [name, fence] = [dispatcher.nameOf(turn, IGNORED.check, options), namedFence(turn)]
      if (options === undefined) return answer(name, statusOf(name, await dispatcher.check(name), taskEstimate), fence)
      const { wait, signal } = readOptions(options, waitChecks, { wait: 0, signal: undefined })
      signal?.throwIfAborted()
      const snapshot = wait > 0 && fence === undefined && !store.lifecycle.closing
        ? longPoll(store, dispatcher, name, { wait, signal })
        : unlessAborted(dispatcher.check(name), signal)
      return answer(name, statusOf(name, await snapshot, taskEstimate), fence)
    },

    async release (turn, options?: unknown) {
      refuseOptions('release', options)
      return end(turn, undefined)
    },

    async extend (turn, by) {
      const [name, fence] = [dispatcher.nameOf(turn, IGNORED.extend, by && { by }), toFence(turn.fence)]
      const ms = by === undefined ? undefined : extension(by, 'by')
      const result = await dispatcher.call((backend) => backend.extend(name, ms, { fence }))
      if (typeof result === 'object') return grantedStatus(name, result.hold, result.now)
      await dispatcher.assertKnown(name)
      throw notHolder(name)
    },

    async run (turn, fn, options) {
      const name = dispatcher.nameOf(turn, IGNORED.run, options)
      assertFunction(fn)
      const waitSettings = readOptions(options, runChecks, { wait: Infinity, signal: undefined, priority: 0 })
      waitSettings.signal?.throwIfAborted()
      const terms = termsOf(turn, settings.idleTimeout, waitSettings.priority)
      const request = (): Promise<TurnSnapshot> => join(name, terms, true)
      return TurnRun.perform(store, dispatcher, name, request, fn, waitSettings)
    },

    watch (turn, options) {
      const [name, fence] = [dispatcher.nameOf(turn, IGNORED.watch, options), namedFence(turn)]
      const { signal } = readOptions(options, watchChecks, { signal: undefined })
      store.lifecycle.assertUsable()
      const all = statuses(store, dispatcher, name, taskEstimate, signal)
      return fence === undefined && !titles.isInDoubt(name.titleId) ? all : answers(name, all, fence)
    },

    async kick (turn, options?: unknown) {
      refuseOptions('kick', options)
      return end(turn, 'kicked')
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

import type { Store } from '../store/store.js'
import type { ExpectedHold } from './backend.js'
import type { Dispatcher } from './dispatcher.js'
import { toFence, toId } from './input.js'
import { IGNORED } from './members.js'
import type { QueueSettings } from './options.js'
import { grantedStatus, notHolder, statusOf, summaryOf } from './status.js'
import type { GrantedStatus, NoTurnStatus, TitleQueue, TitleSummary, TurnId, TurnRelease } from './types.js'
import { type Owner, ownerOf } from './who.js'

export interface TurnOfUser extends Owner {
  titleId: string
  unit?: string
  /** A holder has the first, and any other turn the second. */
  fence?: number
  position?: number
}

/** What the routes and the guard need of a queue beyond its public methods. */
export interface RouteApi {
  readonly name: string
  readonly store: Store
  /** Whether `maxHold` is set. */
  readonly extendable: boolean
  /** Whether this instance's options ask for a history. */
  readonly hasHistory: boolean
  /** The user's turns for any title, by title. */
  turnsOf (userId: unknown): Promise<TurnOfUser[]>
  /** Gives one title as `list` would, without reading the others. Rejects for one that is invalid or unknown. */
  summary (titleId: unknown): Promise<TitleSummary>
  /**
   * Calls `listener` when anything in the queue has changed, or may have, on any instance. It can be called often.
   * Returns the function that stops listening.
   */
  onActivity (listener: () => void): () => void
  /** Rejects with `NOT_HOLDER` unless the user holds the title now. */
  assertHolder (turn: TurnRelease): Promise<void>
  /** As `extend`, but for the expected hold only, so that a repeated request extends it once. */
  extendHold (turn: TurnId, expected: ExpectedHold): Promise<GrantedStatus | 'already-extended'>
  /** Tells why the user's turn ended, if it did so within the last `ms` and no other has begun. */
  endedWithin (turn: TurnId, ms: number): Promise<NoTurnStatus | undefined>
}

const routeApis = new WeakMap<TitleQueue, RouteApi>()

export function routeApiOf (queue: TitleQueue): RouteApi {
  const found = routeApis.get(queue)
  if (found === undefined) throw new TypeError('This is no title queue of the suite')
  return found
}

/** Makes `routeApiOf` work for `queue`, without adding anything to it that users could come to rely on. */
export function addRouteApi (
  queue: TitleQueue, name: string, store: Store, dispatcher: Dispatcher, settings: QueueSettings
): void {
  routeApis.set(queue, {
    name,
    store,
    extendable: settings.maxHold !== undefined,
    hasHistory: Boolean(settings.history),
    onActivity: (listener) => dispatcher.onActivity(listener),

    async summary (given) {
      const titleId = dispatcher.titles.idOf(given)
      const { title, now } = await dispatcher.call((backend) => backend.summary(titleId))
      dispatcher.titles.assertShown(title)
      return summaryOf(title, now, dispatcher.titles.isNamed(titleId))
    },

    async turnsOf (given) {
      const userId = toId(given, 'userId')
      const { turns = [] } = await dispatcher.call((backend) => backend.turnsOf(userId))
      turns.sort((a, b) => a.titleId < b.titleId ? -1 : 1)
      return turns.map(({ titleId, who, unit, fence, position = 0 }) => ({
        titleId,
        ...ownerOf(who),
        ...unit !== undefined && { unit },
        ...fence === undefined ? { position } : { fence: Number(fence) }
      }))
    },

    async assertHolder (turn) {
      const [name, fence] = [dispatcher.nameOf(turn, IGNORED.guard), toFence(turn.fence)]
      const { turn: view } = await dispatcher.check(name)
      if (view.stage === 'granted' && (fence === undefined || Number(view.fence) === fence)) return
      await dispatcher.assertKnown(name)
      throw notHolder(name)
    },

    async extendHold (turn, expected) {
      const name = dispatcher.nameOf(turn, IGNORED.extend)
      const result = await dispatcher.call((backend) => backend.extend(name, undefined, expected))
      if (result === 'already-extended') return result
      if (result !== undefined) return grantedStatus(name, result.hold, result.now)
      await dispatcher.assertKnown(name)
      throw notHolder(name)
    },

    async endedWithin (turn, ms) {
      const name = dispatcher.nameOf(turn, IGNORED.check)
      const snapshot = await dispatcher.check(name)
      const { turn: view, title } = snapshot
      if (view.stage !== 'none' || view.endedAt === undefined || view.endedAt <= title.now - ms) return undefined
      return statusOf(name, snapshot, 0) as NoTurnStatus
    }
  })
}

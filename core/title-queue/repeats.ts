import type { ExpectedHold } from './backend.js'
import type { Driver } from './driver.js'
import { toFence, toTurnName } from './input.js'
import type { QueueSettings } from './options.js'
import { grantedStatus, notHolder } from './status.js'
import type { GrantedStatus, NoTurnStatus, TurnId, TurnReleaseResult } from './types.js'
import { look } from './waits.js'

/** What the guard and the routes need beyond the public methods, mostly so that a repeated request takes effect once. */
export interface RepeatableCalls {
  /** Rejects with `NOT_HOLDER` unless the user holds the title now. */
  assertHolder (turn: TurnId): Promise<void>
  /** As `extend`, for the expected hold only. */
  extendHold (turn: TurnId, expected: ExpectedHold): Promise<GrantedStatus | 'already-extended'>
  /** As `kick`, for the grant with this fence only. */
  kickGrant (turn: TurnId, fence: number): Promise<TurnReleaseResult>
  /** Why the user's turn ended, if it did so within the last `ms` and no other has begun. */
  endedWithin (turn: TurnId, ms: number): Promise<NoTurnStatus | undefined>
}

export function repeatableCalls (driver: Driver, { titles }: QueueSettings): RepeatableCalls {
  return {
    async assertHolder (turn) {
      const name = toTurnName(turn, titles)
      if ((await look(driver, name)).turn.stage !== 'granted') throw notHolder(name)
    },

    async extendHold (turn, expected) {
      const name = toTurnName(turn, titles)
      const result = await driver.use().extend(name, undefined, expected)
      if (result === undefined) throw notHolder(name)
      return result === 'already-extended' ? result : grantedStatus(name.titleId, result)
    },

    async kickGrant (turn, fence) {
      return driver.use().release(toTurnName(turn, titles), { reason: 'kicked', fence: toFence(fence) })
    },

    async endedWithin (turn, ms) {
      const name = toTurnName(turn, titles)
      const { turn: view, scene } = await look(driver, name)
      if (view.stage !== 'none' || view.endedAt === undefined || view.endedAt <= scene.now - ms) return undefined
      return { status: 'none', titleId: name.titleId, reason: view.reason }
    }
  }
}

import { type CoordinationError, describe, NotHolder, TurnEnded, withoutStack } from '../common/errors.js'
import type { HoldView, LineSnapshot, ListedTitle, ListedUnit, TitleState, TurnName, TurnView } from './backend.js'
import { estimateWait, obstacleOf } from './estimates.js'
import { ownerOf } from './input/who.js'
import type {
  GrantedStatus, NoTurnStatus, TitleSummary, TitleUnit, TurnEndedError, TurnStatus, WaitingStatus
} from './types.js'

/** One turn as the store showed it. */
export interface TurnSnapshot {
  turn: TurnView
  title: TitleState
  /** When the store was asked, on the scale of `now()`. */
  askedAt: number
}

export function turnSnapshotOf ({ title, turns }: LineSnapshot, index: number, askedAt: number): TurnSnapshot {
  const turn = turns[index]
  if (turn === undefined) throw new RangeError(`The store showed ${turns.length} turns, and not number ${index + 1}`)
  return { turn, title, askedAt }
}

export function isInLine ({ turn }: TurnSnapshot): boolean {
  return turn.stage !== 'granted' && turn.stage !== 'none'
}

function idsOf ({ titleId, who }: TurnName): { titleId: string, turnId?: string } {
  const { turnId } = ownerOf(who)
  return turnId === undefined ? { titleId } : { titleId, turnId }
}

export function grantedStatus (name: TurnName, hold: HoldView, now: number): GrantedStatus {
  const { fence, expiresAt, unit, idle, stopTimeout } = hold
  const status: GrantedStatus = {
    status: 'granted', ...idsOf(name), fence: Number(fence), expiresAt, remainingMs: expiresAt - now
  }
  if (unit !== undefined) status.unit = unit
  if (idle !== undefined) status.idleTimeoutMs = idle.timeout
  if (stopTimeout !== undefined) status.stopTimeoutMs = stopTimeout
  return status
}

export function statusOf (name: TurnName, { turn, title }: TurnSnapshot, taskEstimate: number): TurnStatus {
  if (turn.stage === 'none') return { status: 'none', ...idsOf(name), reason: turn.reason }
  if (turn.stage === 'granted') return grantedStatus(name, turn, title.now)
  const first = title.seats?.find((seat) => seat.stage === 'granted')
  const status: WaitingStatus = {
    status: 'waiting',
    ...idsOf(name),
    currentHolder: first === undefined ? null : ownerOf(first.who).userId,
    position: turn.position,
    preparing: turn.stage === 'preparing',
    estimatedWaitMs: estimateWait(title, turn, taskEstimate)
  }
  const obstacle = obstacleOf(title, turn)
  if (obstacle !== undefined) status.heldUpBy = obstacle
  return status
}

/** Gives a status as the holder of one grant sees it, for whom any newer turn means that theirs has ended. */
export function statusOfGrant (name: TurnName, status: TurnStatus, fence: number | undefined): TurnStatus {
  if (fence === undefined || status.status === 'none') return status
  if (status.status === 'granted' && status.fence === fence) return status
  return { status: 'none', ...idsOf(name), reason: 'released' }
}

const UNIT_STATES: Record<NonNullable<ListedUnit['stage']>, TitleUnit['state']> = {
  waiting: 'free',
  ready: 'preparing',
  preparing: 'preparing',
  granted: 'held',
  elsewhere: 'held',
  stopping: 'stopping',
  settling: 'dirty',
  dirty: 'dirty',
  stuck: 'dirty',
  cleaning: 'cleaning'
}

function unitOf ({ unit, stage = 'waiting', paused, pausedBy, removed }: ListedUnit): TitleUnit {
  const shown: TitleUnit = { unit, state: UNIT_STATES[stage], paused: paused !== undefined }
  return { ...shown, ...paused && { pauseReason: paused }, ...pausedBy && { pausedBy }, ...removed && { removed } }
}

/**
 * Describes a title for a listing. `now` is the time of the listing's last page, by when a hold on an earlier page may
 * have ended. A title that this instance's options have `named` is not shown as retired.
 */
export function summaryOf (title: ListedTitle, now: number, named: boolean): TitleSummary {
  const { titleId, holders = [], preparing = [], waiting, cleanups, capacity, units = [], paused, pausedBy } = title
  const { capacity: storedCapacity, units: storedUnits } = title.configured ?? {}
  const configured = { ...storedCapacity && { capacity: storedCapacity }, ...storedUnits && { units: storedUnits } }
  return {
    titleId,
    version: Number(title.revision),
    holders: holders.map(({ who, unit, fence, expiresAt }) => {
      const remainingMs = Math.max(0, expiresAt - now)
      return { ...ownerOf(who), ...unit !== undefined && { unit }, fence: Number(fence), expiresAt, remainingMs }
    }),
    preparing: preparing.map((who) => ownerOf(who).userId),
    waiting,
    ...cleanups !== undefined && { cleanups },
    ...capacity !== undefined && { capacity },
    ...title.configured && { configured },
    ...units.length > 0 && { units: units.map(unitOf).sort((a, b) => a.unit < b.unit ? -1 : 1) },
    ...paused !== undefined && { paused: true },
    ...paused && { pauseReason: paused },
    ...pausedBy && { pausedBy },
    ...title.standing === 'retiring' && !named && { retired: true }
  }
}

/** Whether `next`, seen `elapsed` later, tells more than that time has passed. */
export function hasChanged (last: TurnStatus, next: TurnStatus, elapsed: number): boolean {
  if (last.status === 'granted' && next.status === 'granted') {
    return last.fence !== next.fence || last.expiresAt !== next.expiresAt
  }
  if (last.status !== 'waiting' || next.status !== 'waiting') return true
  const estimateShift = Math.abs(next.estimatedWaitMs - Math.max(0, last.estimatedWaitMs - elapsed))
  return last.position !== next.position || last.preparing !== next.preparing || last.heldUpBy !== next.heldUpBy
    || last.currentHolder !== next.currentHolder || estimateShift > Math.max(1000, next.estimatedWaitMs / 10)
}

export function turnEnded (reason: NoTurnStatus['reason']): TurnEndedError {
  return Object.assign(new TurnEnded(`The turn has ended: ${reason}`), { reason })
}

/** Says whose turn an error is about. A message can reach an HTTP caller who is someone else, and a cause does not. */
export function aboutTurn ({ who }: TurnName): { cause: Error } {
  const { userId, turnId } = ownerOf(who)
  const which = turnId === undefined ? '' : ` with turn ${describe(turnId)}`
  return { cause: withoutStack(() => new Error(`This concerns user ${describe(userId)}${which}`)) }
}

export function notHolder (name: TurnName): CoordinationError {
  return new NotHolder(`The user does not hold title ${describe(name.titleId)}`, aboutTurn(name))
}

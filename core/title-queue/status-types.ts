// The client shares these, so this file imports nothing.

export type TurnEndReason = 'released' | 'cancelled' | 'expired' | 'idle' | 'failed' | 'kicked'

export interface WaitingStatus {
  status: 'waiting'
  titleId: string
  turnId?: string
  /** The holder whose hold ends first. Null when there is none, or the routes do not show holders. */
  currentHolder: string | null
  /** The turn's place in line, from 1. Preparing turns are counted, but holders are not. */
  position: number
  /** Whether this turn's task is running. */
  preparing: boolean
  /**
   * The time until the grant, if every holder uses the whole hold. It is within 10% when holds and tasks take fixed
   * times. It can be a little further off when tasks compete for slots, or a title has over 144 holders. It cannot
   * foresee later turns of a higher priority, or the time that a holder takes to stop.
   */
  estimatedWaitMs: number
  /**
   * Set while the line cannot move, so that the estimate means nothing: the queue or the title is paused, the title has
   * no unit in service, or no worker takes the tasks.
   */
  heldUpBy?: 'pause' | 'no-unit' | 'no-worker'
}

export interface GrantedStatus {
  status: 'granted'
  titleId: string
  turnId?: string
  /** The unit that this turn has been given, if the title has units. */
  unit?: string
  /** A number that is greater than the fence of every earlier grant of this title. */
  fence: number
  /** When the hold ends, in epoch milliseconds by the store's clock. */
  expiresAt: number
  remainingMs: number
  /** Set if the hold ends as `idle` once its holder has not checked for this long. */
  idleTimeoutMs?: number
  /** Set for a working holder. After the hold has ended, the title waits this long for a release with the fence. */
  stopTimeoutMs?: number
}

export interface NoTurnStatus {
  status: 'none'
  titleId: string
  turnId?: string
  /** Why the turn ended, which is remembered for 10 minutes. */
  reason: TurnEndReason | 'not-requested'
}

export type TurnStatus = WaitingStatus | GrantedStatus | NoTurnStatus

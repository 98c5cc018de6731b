// What users do. lua/turns.lua has the same.
import { toEpoch } from '../../runtime/time.js'
import { ownCopy } from '../../store/memory/strings.js'
import type {
  ExpectedHold, ExtendResult, Limits, LineSnapshot, Refusal, ReleaseOptions, TurnName, TurnSettings, TurnView
} from '../backend.js'
import { ownerOf } from '../input/who.js'
import type { TurnReleaseResult } from '../types.js'
import type { Edit } from './edit.js'
import { advance, cleanupAfter, currentTurn, endStopping, endTurn, keyOf, restartIdleTime } from './moves.js'
import { listUnits } from './settings.js'
import { holdViewOf, titleStateOf, viewOf } from './snapshot.js'
import type { Turn } from './state.js'

/** Any look keeps a waiting turn from going idle, but only one `byUser` does so for a holder. */
export function look (edit: Edit, titleId: string, whos: string[], byUser: boolean): LineSnapshot {
  const { state, now } = edit
  for (const who of whos) currentTurn(edit, { titleId, who })
  const turns = whos.map((who): TurnView => {
    const turn = state.find({ titleId, who })
    if (turn === undefined) {
      const ended = state.reasons.get(keyOf(titleId, who))
      if (ended === undefined) return { stage: 'none', reason: 'not-requested' }
      return { stage: 'none', reason: ended.reason, endedAt: toEpoch(ended.endedAt) }
    }
    if (byUser || turn.stage !== 'granted') restartIdleTime(edit, turn)
    return viewOf(state, turn)
  })
  return { title: titleStateOf(state, titleId, now, turns), turns }
}

function takesTurns ({ state }: Edit, titleId: string, { title: allowed, units }: Limits): boolean {
  if (allowed === undefined) return units !== undefined || !state.titles.isRetired(titleId)
  return allowed === 'any' || allowed === state.standingOf(titleId)
}

function refusalOf ({ state, now }: Edit, { titleId, who }: TurnName, limits: Limits): Refusal | undefined {
  const { userId } = ownerOf(who)
  const retryAfterMs = state.rules.cooldown ? state.cooldowns.expiryOf(keyOf(titleId, userId)) - now : 0
  if (retryAfterMs > 0) return { refused: 'cooldown', retryAfterMs }
  const turns = state.users.countOf(userId)
  if (limits.maxPerUser > 0 && turns >= limits.maxPerUser) return { refused: 'too-many' }
  return state.waiting >= limits.maxWaiters ? { refused: 'full' } : undefined
}

/** A newcomer at the end of a line moves nobody. */
function enqueue (edit: Edit, { titleId, who }: TurnName, settings: TurnSettings): void {
  const { state, namespace, now } = edit
  // A fence serves as the serial, since it is a number that rises.
  const turn: Turn = {
    titleId: ownCopy(titleId), who: ownCopy(who), ...settings, data: ownCopy(settings.data),
    serial: namespace.nextFence(), requestedAt: now, needsCleanup: state.rules.cleanup === true,
    stage: 'waiting', unit: undefined, idleAt: Infinity, order: 0, admission: 0,
    attempt: 0, earlierAttempts: 0, attempts: 0, pauseAfter: 0, died: false, fence: 0, since: 0, deadline: 0
  }
  state.add(turn)
  const { waiting } = state.lineOf(titleId)
  if (waiting.at(waiting.size - 1) !== turn) edit.noteMove(turn)
  edit.noteChange('queued', turn)
  advance(edit, turn.titleId)
}

function askAgain (edit: Edit, turn: Turn, settings: TurnSettings): void {
  turn.stopTimeout = Math.max(turn.stopTimeout, settings.stopTimeout)
  if (turn.stage === 'granted') return
  const endless = settings.idleTimeout === 0 || turn.idleTimeout === 0
  const idleTimeout = endless ? 0 : Math.max(settings.idleTimeout, turn.idleTimeout)
  const rises = settings.priority > turn.priority
  edit.state.update(turn, { idleTimeout, priority: Math.max(settings.priority, turn.priority) })
  if (!rises || turn.stage !== 'waiting') return
  edit.state.reorderings++
  edit.noteMove(turn)
  advance(edit, turn.titleId)
}

export function request (
  edit: Edit, name: TurnName, settings: TurnSettings, limits: Limits
): LineSnapshot | Refusal | 'no-room' {
  const conflict = limits.units && listUnits(edit, name.titleId, ...limits.units)
  if (conflict !== undefined) return conflict
  const existing = currentTurn(edit, name)
  if (existing === undefined) {
    if (!takesTurns(edit, name.titleId, limits)) return { refused: 'unknown-title' }
    const refusal = edit.namespace.heapLimit.isFull ? 'no-room' : refusalOf(edit, name, limits)
    if (refusal !== undefined) return refusal
    enqueue(edit, name, settings)
  } else {
    if (limits.onlyNew) return { refused: 'exists' }
    askAgain(edit, existing, settings)
  }
  return look(edit, name.titleId, [name.who], true)
}

/** Gives the cleanup that waits for this holder to stop, if there is one. */
function findStopping ({ state }: Edit, { titleId, who }: TurnName, options: ReleaseOptions): Turn | undefined {
  const { fence, serial } = options
  const found = fence === undefined
    ? state.bySerial.get(Number(serial))
    : state.find({ titleId, who: cleanupAfter(fence) })
  return found?.stage === 'stopping' && found.titleId === titleId && found.cleansAfter?.who === who ? found : undefined
}

export function release (edit: Edit, name: TurnName, options: ReleaseOptions): TurnReleaseResult {
  const { reason, fence, serial, stopped = false, requestedAt } = options
  const turn = currentTurn(edit, name)
  const held = turn?.stage === 'granted'
  if (requestedAt !== undefined && turn && (held || toEpoch(turn.requestedAt) !== requestedAt)) return 'none'
  const isOtherGrant = fence !== undefined && !(held && turn.fence === fence)
  if (turn === undefined || isOtherGrant || turn.serial !== Number(serial ?? turn.serial)) {
    const cleanup = stopped ? findStopping(edit, name, options) : undefined
    if (cleanup !== undefined) endStopping(edit, cleanup)
    return 'none'
  }
  const result = held ? 'released' : 'cancelled'
  endTurn(edit, turn, reason ?? result, held && stopped)
  return result
}

export function extend (edit: Edit, name: TurnName, by: number | undefined, expected: ExpectedHold): ExtendResult {
  const turn = currentTurn(edit, name)
  if (turn?.stage !== 'granted' || turn.fence !== (expected.fence ?? turn.fence)) return undefined
  restartIdleTime(edit, turn)
  if (expected.expiresAt !== undefined && endsAfter(turn, expected.expiresAt)) return 'already-extended'
  const deadline = Math.min(turn.deadline + (by ?? turn.hold), turn.since + turn.hold + turn.stretch)
  if (deadline > turn.deadline) {
    edit.state.update(turn, { deadline, reportedEnd: toEpoch(deadline), replacedEnd: expected.expiresAt })
    edit.noteMove(turn)
  }
  return { now: toEpoch(edit.now), hold: holdViewOf(turn) }
}

/** Whether the hold has been extended past `expiresAt`, which may be from before a step of the wall clock. */
function endsAfter ({ deadline, reportedEnd, replacedEnd }: Turn, expiresAt: number): boolean {
  return expiresAt !== reportedEnd && (expiresAt === replacedEnd || toEpoch(deadline) > expiresAt)
}

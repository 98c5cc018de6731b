// What users do. lua/turns.lua has the same.
import { toEpoch } from '../../runtime/time.js'
import { ownCopy } from '../../store/memory/strings.js'
import type {
  ExpectedHold, ExtendResult, Limits, LineSnapshot, Refusal, ReleaseOptions, TurnName, TurnSettings, TurnView
} from '../backend.js'
import type { TurnReleaseResult } from '../types.js'
import { ownerOf } from '../who.js'
import { advance, currentTurn, endTurn, keyOf, restartIdleTime } from './moves.js'
import { listUnits } from './settings.js'
import { holdViewOf, titleStateOf, viewOf } from './snapshot.js'
import type { Turn } from './state.js'
import type { Step } from './step.js'

/** Any look keeps a waiting turn from going idle, but only one `byUser` does so for a holder. */
export function look (step: Step, titleId: string, whos: string[], byUser: boolean): LineSnapshot {
  const { state, now } = step
  for (const who of whos) currentTurn(step, { titleId, who })
  const turns = whos.map((who): TurnView => {
    const turn = state.find({ titleId, who })
    if (turn === undefined) {
      const ended = state.reasons.get(keyOf(titleId, who))
      if (ended === undefined) return { stage: 'none', reason: 'not-requested' }
      return { stage: 'none', reason: ended.reason, endedAt: toEpoch(ended.endedAt) }
    }
    if (byUser || turn.stage !== 'granted') restartIdleTime(step, turn)
    return viewOf(state, turn)
  })
  return { title: titleStateOf(state, titleId, now), turns }
}

function takesTurns ({ state }: Step, titleId: string, { title: allowed, units }: Limits): boolean {
  if (allowed === undefined) return units !== undefined || !state.titles.isRetired(titleId)
  return allowed === 'any' || allowed === state.standingOf(titleId)
}

function refusalOf ({ state, now }: Step, { titleId, who }: TurnName, limits: Limits): Refusal | undefined {
  const { userId } = ownerOf(who)
  const retryAfterMs = state.rules.cooldown ? state.cooldowns.expiryOf(keyOf(titleId, userId)) - now : 0
  if (retryAfterMs > 0) return { refused: 'cooldown', retryAfterMs }
  const turns = state.turnsPerUser.get(userId) ?? 0
  if (limits.maxPerUser > 0 && turns >= limits.maxPerUser) return { refused: 'too-many' }
  return state.waiting >= limits.maxWaiters ? { refused: 'full' } : undefined
}

/** A newcomer at the end of a line moves nobody. */
function enqueue (step: Step, { titleId, who }: TurnName, settings: TurnSettings): void {
  const { state, namespace, now } = step
  // For the serial, a fence is only a number that rises.
  const turn: Turn = {
    titleId: ownCopy(titleId), who: ownCopy(who), ...settings, data: ownCopy(settings.data),
    serial: namespace.nextFence(), requestedAt: now, needsCleanup: state.rules.cleanup === true,
    stage: 'waiting', unit: undefined, idleAt: Infinity, order: 0, admission: 0,
    attempt: 0, earlierAttempts: 0, attempts: 0, pauseAfter: 0, died: false, fence: 0, since: 0, deadline: 0
  }
  state.add(turn)
  const { waiting } = state.lineOf(titleId)
  if (waiting.at(waiting.size - 1) !== turn) step.noteMove(turn)
  step.noteChange('queued', turn)
  advance(step, turn.titleId)
}

function askAgain (step: Step, turn: Turn, settings: TurnSettings): void {
  if (turn.stage === 'granted') return
  const endless = settings.idleTimeout === 0 || turn.idleTimeout === 0
  const idleTimeout = endless ? 0 : Math.max(settings.idleTimeout, turn.idleTimeout)
  const rises = settings.priority > turn.priority
  step.state.update(turn, { idleTimeout, priority: Math.max(settings.priority, turn.priority) })
  if (!rises || turn.stage !== 'waiting') return
  step.state.reorderings++
  step.noteMove(turn)
  advance(step, turn.titleId)
}

export function request (
  step: Step, name: TurnName, settings: TurnSettings, limits: Limits
): LineSnapshot | Refusal | 'no-room' {
  const conflict = limits.units && listUnits(step, name.titleId, ...limits.units)
  if (conflict !== undefined) return conflict
  const existing = currentTurn(step, name)
  if (existing === undefined) {
    if (!takesTurns(step, name.titleId, limits)) return { refused: 'unknown-title' }
    const refusal = step.namespace.budget.isFull ? 'no-room' : refusalOf(step, name, limits)
    if (refusal !== undefined) return refusal
    enqueue(step, name, settings)
  } else {
    if (limits.onlyNew) return { refused: 'exists' }
    askAgain(step, existing, settings)
  }
  return look(step, name.titleId, [name.who], true)
}

export function release (step: Step, name: TurnName, { reason, fence, serial }: ReleaseOptions): TurnReleaseResult {
  const turn = currentTurn(step, name)
  if (turn === undefined || (serial !== undefined && turn.serial !== Number(serial))) return 'none'
  if (fence !== undefined && (turn.stage !== 'granted' || turn.fence !== fence)) return 'none'
  const result = turn.stage === 'granted' ? 'released' : 'cancelled'
  endTurn(step, turn, reason ?? result)
  return result
}

export function extend (step: Step, name: TurnName, by: number | undefined, expected: ExpectedHold): ExtendResult {
  const turn = currentTurn(step, name)
  if (turn?.stage !== 'granted' || turn.fence !== (expected.fence ?? turn.fence)) return undefined
  restartIdleTime(step, turn)
  if (expected.expiresAt !== undefined && endsAfter(turn, expected.expiresAt)) return 'already-extended'
  const deadline = Math.min(turn.deadline + (by ?? turn.hold), turn.since + turn.hold + turn.stretch)
  if (deadline > turn.deadline) {
    step.state.update(turn, { deadline, reportedEnd: toEpoch(deadline), replacedEnd: expected.expiresAt })
    step.noteMove(turn)
  }
  return { now: toEpoch(step.now), hold: holdViewOf(turn) }
}

/** Whether the hold has been extended past `expiresAt`, which may be from before a step of the wall clock. */
function endsAfter ({ deadline, reportedEnd, replacedEnd }: Turn, expiresAt: number): boolean {
  return expiresAt !== reportedEnd && (expiresAt === replacedEnd || toEpoch(deadline) > expiresAt)
}

// How turns and cleanups move from one stage to the next. lua/moves.lua has the same moves under the same names.
import { toEpoch } from '../../runtime/time.js'
import type { TurnName } from '../backend.js'
import type { TurnEndReason } from '../types.js'
import { ownerOf } from '../who.js'
import { STAGES } from './stages.js'
import type { MemoryState, Turn } from './state.js'
import { REMEMBER_MS, type Step } from './step.js'

export const keyOf = (titleId: string, who: string): string => `${titleId.length}:${titleId}${who}`

/** The `who` of the cleanup that follows the task or hold with this fence. */
export const cleanupAfter = (fence: number): string => `\t${fence}`

export function restartIdleTime ({ state, now }: Step, turn: Turn): void {
  if (!STAGES[turn.stage].idles && turn.stage !== 'granted') return
  state.setIdleAt(turn, turn.idleTimeout === 0 ? Infinity : now + turn.idleTimeout)
}

/**
 * A seat that was given before the title had units is using one of them, and nobody knows which. So no unit is handed
 * out until it has gone.
 */
function hasRoom (state: MemoryState, { titleId, capacity: own }: Turn): boolean {
  const { paused, capacity, withUnits, free } = state.titles.settingsOf(titleId)
  const { seated, stuck } = state.lineOf(titleId)
  if (paused !== undefined) return false
  if (!state.titles.hasUnits(titleId)) return seated < (capacity ?? own)
  return seated < (capacity ?? Infinity) && free.size > 0 && seated + stuck.size === withUnits
}

/** Whether a ready turn would be given the seat that it has, were it admitted now. */
function mayKeepSeat ({ titles }: MemoryState, { titleId, unit: name }: Turn): boolean {
  if (titles.settingsOf(titleId).paused !== undefined) return false
  if (name === undefined) return !titles.hasUnits(titleId)
  const unit = titles.findUnit(name)
  return unit?.titleId === titleId && unit.paused === undefined
}

export function grant (step: Step, turn: Turn): void {
  const { state, namespace, now } = step
  const idleTimeout = state.rules.holderIdleTimeout || 0
  const deadline = now + turn.hold
  state.update(turn, { stage: 'granted', fence: namespace.nextFence(), since: now, deadline, idleTimeout })
  restartIdleTime(step, turn)
  step.noteMove(turn)
  turn.reportedEnd = toEpoch(deadline)
  step.noteChange('granted', turn, { expiresAt: turn.reportedEnd })
  step.news.granted = true
}

function admit (step: Step, turn: Turn): void {
  const { state, namespace } = step
  turn.unit = state.titles.settingsOf(turn.titleId).free.at(0)?.name
  if (turn.unit !== undefined) state.titles.updateUnit(turn.unit, { takenBy: turn.titleId })
  if (!turn.needsTask) return grant(step, turn)
  const order = namespace.nextFence()
  state.update(turn, { stage: 'ready', order, admission: order })
  step.noteMove(turn)
}

/** Admits the first in line for as long as the title has room. It empties the line of a title that can serve nobody. */
export function advance (step: Step, titleId: string): void {
  const { state } = step
  for (;;) {
    const turn = state.lineOf(titleId).waiting.at(0)
    const unservable = state.titles.isUnservable(titleId)
    if (turn === undefined || !(unservable || hasRoom(state, turn))) return void state.stalled.delete(titleId)
    if (step.admissionsLeft === 0 || (state.paused && !turn.needsTask)) return void state.stalled.add(titleId)
    step.admissionsLeft--
    if (unservable) return endTurn(step, turn, 'cancelled')
    admit(step, turn)
  }
}

/** Frees the unit of a seat that has gone. The caller advances the seat's own title. */
function giveBackUnit (step: Step, seat: Turn): void {
  if (seat.unit === undefined) return
  const freeSince = step.namespace.nextFence()
  const { titleId } = step.state.titles.updateUnit(seat.unit, { takenBy: undefined, freeSince })
  if (titleId === undefined || titleId === seat.titleId) return
  step.noteTitle(titleId)
  advance(step, titleId)
}

/** Whether its seat can pass on only once its task has really stopped. */
export function mustSettle ({ state }: Step, task: Turn): boolean {
  return state.rules.cleanup === true || task.unit !== undefined
}

/**
 * Passes the seat of a turn that has left it to a cleanup, if it was used and must be cleaned, or must wait for its
 * task. In a queue that has no `cleanup`, the sweep ends that as soon as it is dirty.
 */
function vacate (step: Step, turn: Turn, reason: TurnEndReason, taskRunsOn = false): void {
  const attempts = turn.attempt - turn.earlierAttempts
  const used = turn.stage === 'granted' || attempts > 0
  const stays = taskRunsOn ? mustSettle(step, turn) : step.state.rules.cleanup
  if (!used || !stays) return giveBackUnit(step, turn)
  const serial = step.namespace.nextFence()
  step.state.add({
    ...turn, who: cleanupAfter(turn.fence), cleansAfter: { who: turn.who, reason }, serial, order: serial,
    stage: taskRunsOn ? 'settling' : 'dirty', attempt: taskRunsOn ? attempts : 0, died: false, hold: 0, idleAt: Infinity
  })
}

export function endCleanup (step: Step, cleanup: Turn): void {
  step.state.remove(cleanup)
  step.noteMove(cleanup)
  giveBackUnit(step, cleanup)
  advance(step, cleanup.titleId)
}

/** Gives a cleanup all its attempts, and has it wait for a slot. */
export function makeDirty (step: Step, cleanup: Turn): void {
  step.state.update(cleanup, { stage: 'dirty', attempt: 0, died: false })
  step.noteMove(cleanup)
}

/**
 * Sends a ready turn back to its place in line if its title or unit is out of service. Gives whether it did, and the
 * caller then advances the title.
 */
export function unseatIfBarred (step: Step, turn: Turn): boolean {
  const { state } = step
  if (turn.stage !== 'ready' || mayKeepSeat(state, turn)) return false
  const left = { ...turn }
  state.update(turn, { stage: 'waiting', unit: undefined, earlierAttempts: turn.attempt })
  state.reorderings++
  step.noteMove(turn)
  vacate(step, left, 'failed')
  return true
}

/** `settled` says that the task of a preparing turn is over. Otherwise it is aborted, and may run on for a while. */
export function endTurn (step: Step, turn: Turn, reason: TurnEndReason, settled = false): void {
  const { state, news, now } = step
  const { titleId, who, stage } = turn
  step.noteChange('ended', turn, { reason })
  if (stage === 'preparing') (news.stopped ??= []).push({ fence: String(turn.fence), reason })
  state.remove(turn)
  step.noteMove(turn)
  vacate(step, turn, reason, stage === 'preparing' && !settled)
  state.reasons.set(keyOf(titleId, who), { reason, endedAt: now }, now + REMEMBER_MS)
  const cooldown = stage === 'granted' && state.rules.cooldown
  if (cooldown) state.cooldowns.set(keyOf(titleId, ownerOf(who).userId), true, now + cooldown)
  advance(step, titleId)
}

/** A turn's failure counts against its unit, or else against the whole queue. */
export function failTurn (step: Step, turn: Turn, why: string, settled: boolean): void {
  const { state } = step
  const unit = turn.unit === undefined ? undefined : state.titles.findUnit(turn.unit)
  const failures = (unit ?? state).failures + 1
  const pauses = turn.pauseAfter > 0 && failures >= turn.pauseAfter
  const reason = pauses ? `prepare failed: ${why}` : undefined
  if (unit === undefined) Object.assign(state, { failures, paused: state.paused || pauses })
  else state.titles.updateUnit(unit.name, { failures, paused: unit.paused ?? reason })
  endTurn(step, turn, 'failed', settled)
}

function failCleanup (step: Step, cleanup: Turn, why: string): void {
  const { state } = step
  const paused = `cleanup failed: ${why}`
  state.update(cleanup, { stage: 'stuck' })
  step.noteMove(cleanup)
  if (cleanup.unit === undefined) return void state.titles.updateTitle(cleanup.titleId, { paused })
  state.titles.updateUnit(cleanup.unit, { paused, stuck: cleanup })
  // Its seat no longer counts towards a configured capacity.
  advance(step, cleanup.titleId)
}

export function hasAttemptsLeft ({ attempt, attempts, died }: Turn): boolean {
  return attempt < attempts + Number(died)
}

/** Has a task wait for a slot again, with `fields` changed. */
export function retry (step: Step, task: Turn, fields: Partial<Turn>): void {
  step.state.update(task, { ...fields, stage: task.stage === 'cleaning' ? 'dirty' : 'ready' })
  step.noteMove(task)
  restartIdleTime(step, task)
  if (unseatIfBarred(step, task)) advance(step, task.titleId)
}

/** A task that failed tries again behind the others that are ready. One whose instance was lost keeps its place. */
export function failAttempt (step: Step, task: Turn, lost: boolean, why: string): void {
  task.died ||= lost
  if (hasAttemptsLeft(task)) retry(step, task, { order: lost ? task.order : step.namespace.nextFence() })
  else if (task.stage === 'cleaning') failCleanup(step, task, why)
  else failTurn(step, task, why, true)
}

/** Ends a hold or a task whose deadline has passed. */
export function lapse (step: Step, turn: Turn): void {
  if (turn.stage === 'granted') endTurn(step, turn, 'expired')
  else if (turn.stage === 'settling') makeDirty(step, turn)
  else failAttempt(step, turn, true, 'its instance was lost')
}

/** Gives the turn as it is now, even if the sweep has not got to it yet. */
export function currentTurn (step: Step, name: TurnName): Turn | undefined {
  const turn = step.state.find(name)
  if (turn === undefined || !STAGES[turn.stage].lapses || turn.deadline > step.now) return turn
  lapse(step, turn)
  return step.state.find(name)
}

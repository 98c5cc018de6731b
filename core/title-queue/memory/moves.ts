// How turns and cleanups move from one stage to the next. lua/moves.lua has the same moves under the same names.
import { toEpoch } from '../../runtime/time.js'
import type { TurnName } from '../backend.js'
import { ownerOf } from '../input/who.js'
import type { TurnEndReason } from '../types.js'
import { REMEMBER_MS, type Edit } from './edit.js'
import { storePause } from './revisions.js'
import { STAGES } from './stages.js'
import type { MemoryState, Turn } from './state.js'

export const keyOf = (titleId: string, who: string): string => `${titleId.length}:${titleId}${who}`

/** The `who` of the cleanup that follows the task or hold with this fence. */
export const cleanupAfter = (fence: number): string => `\t${fence}`

export function restartIdleTime ({ state, now }: Edit, turn: Turn): void {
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

export function grant (edit: Edit, turn: Turn): void {
  const { state, namespace, now } = edit
  const idleTimeout = state.rules.holderIdleTimeout || 0
  const deadline = now + turn.hold
  state.update(turn, { stage: 'granted', fence: namespace.nextFence(), since: now, deadline, idleTimeout })
  restartIdleTime(edit, turn)
  edit.noteMove(turn)
  turn.reportedEnd = toEpoch(deadline)
  edit.noteChange('granted', turn, { expiresAt: turn.reportedEnd })
  edit.news.granted = true
}

function admit (edit: Edit, turn: Turn): void {
  const { state, namespace } = edit
  turn.unit = state.titles.settingsOf(turn.titleId).free.at(0)?.name
  if (turn.unit !== undefined) state.titles.updateUnit(turn.unit, { takenBy: turn.titleId })
  if (!turn.needsTask) return grant(edit, turn)
  const order = namespace.nextFence()
  state.update(turn, { stage: 'ready', order, admission: order })
  edit.noteMove(turn)
}

/** Admits the first in line for as long as the title has room. It empties the line of a title that can serve nobody. */
export function advance (edit: Edit, titleId: string): void {
  const { state } = edit
  for (;;) {
    const turn = state.lineOf(titleId).waiting.at(0)
    const unservable = state.titles.isUnservable(titleId)
    if (turn === undefined || !(unservable || hasRoom(state, turn))) return void state.stalled.delete(titleId)
    if (edit.admissionsLeft === 0 || (state.paused && !turn.needsTask)) return void state.stalled.add(titleId)
    edit.admissionsLeft--
    if (unservable) return endTurn(edit, turn, 'cancelled')
    admit(edit, turn)
  }
}

/** Frees the unit of a seat that has gone. The caller advances the seat's own title. */
function giveBackUnit (edit: Edit, seat: Turn): void {
  if (seat.unit === undefined) return
  const freeSince = edit.namespace.nextFence()
  const { titleId } = edit.state.titles.updateUnit(seat.unit, { takenBy: undefined, freeSince })
  if (titleId === undefined || titleId === seat.titleId) return
  edit.noteTitle(titleId)
  advance(edit, titleId)
}

/** Whether the task's seat can pass on only once the task has really stopped. */
export function mustSettle ({ state }: Edit, task: Turn): boolean {
  return state.rules.cleanup === true || task.unit !== undefined
}

function addCleanup (edit: Edit, turn: Turn, reason: TurnEndReason, fields: Partial<Turn>): void {
  const order = edit.namespace.nextFence()
  edit.state.add({
    ...turn, who: cleanupAfter(turn.fence), cleansAfter: { who: turn.who, reason }, serial: order, order,
    stage: 'dirty', attempt: 0, died: false, hold: 0, idleAt: Infinity, ...fields
  })
}

/**
 * Frees the seat that a turn has left, or passes it to a cleanup. That happens if the seat was used and must be
 * cleaned, or if the turn's task or its holder's work `runsOn`. In a queue that has no `cleanup`, the sweep ends the
 * cleanup as soon as it is dirty.
 */
function vacate (edit: Edit, turn: Turn, reason: TurnEndReason, runsOn = false): void {
  const { stage, serial } = turn
  const attempts = turn.attempt - turn.earlierAttempts
  const stopsAt = Math.min(edit.now, turn.deadline) + turn.stopTimeout
  if (runsOn && stage === 'granted' && stopsAt > edit.now) {
    // It keeps the turn's serial, for a holder that was kicked before it had heard of its fence.
    addCleanup(edit, turn, reason, { stage: 'stopping', serial, deadline: stopsAt })
  } else if (runsOn && stage === 'preparing' && mustSettle(edit, turn)) {
    addCleanup(edit, turn, reason, { stage: 'settling', attempt: attempts })
  } else if (edit.state.rules.cleanup && (stage === 'granted' || attempts > 0)) {
    addCleanup(edit, turn, reason, {})
  } else {
    giveBackUnit(edit, turn)
  }
}

export function endCleanup (edit: Edit, cleanup: Turn): void {
  edit.state.remove(cleanup)
  edit.noteMove(cleanup)
  giveBackUnit(edit, cleanup)
  advance(edit, cleanup.titleId)
}

/** Gives a cleanup all its attempts, and has it wait for a slot. */
export function makeDirty (edit: Edit, cleanup: Turn): void {
  edit.state.update(cleanup, { stage: 'dirty', attempt: 0, died: false })
  edit.noteMove(cleanup)
}

/** The holder's work has stopped, or has had all its time to. */
export function endStopping (edit: Edit, cleanup: Turn): void {
  if (edit.state.rules.cleanup) makeDirty(edit, cleanup)
  else endCleanup(edit, cleanup)
}

/**
 * Sends a ready turn back to its place in line if its title or unit is out of service. Gives whether it did, and the
 * caller then advances the title.
 */
export function unseatIfBarred (edit: Edit, turn: Turn): boolean {
  const { state } = edit
  if (turn.stage !== 'ready' || mayKeepSeat(state, turn)) return false
  const left = { ...turn }
  state.update(turn, { stage: 'waiting', unit: undefined, earlierAttempts: turn.attempt })
  state.reorderings++
  edit.noteMove(turn)
  vacate(edit, left, 'failed')
  return true
}

/** `settled` says that the turn's task or its holder's work is over. Otherwise that may run on for a while. */
export function endTurn (edit: Edit, turn: Turn, reason: TurnEndReason, settled = false): void {
  const { state, news, now } = edit
  const { titleId, who, stage } = turn
  edit.noteChange('ended', turn, { reason })
  if (stage === 'preparing') (news.stopped ??= []).push({ fence: String(turn.fence), reason })
  state.remove(turn)
  edit.noteMove(turn)
  vacate(edit, turn, reason, !settled)
  state.reasons.set(keyOf(titleId, who), { reason, endedAt: now }, now + REMEMBER_MS)
  const cooldown = stage === 'granted' && state.rules.cooldown
  if (cooldown) state.cooldowns.set(keyOf(titleId, ownerOf(who).userId), true, now + cooldown)
  advance(edit, titleId)
}

/** A turn's failure counts against its unit, or else against the whole queue. */
export function failTurn (edit: Edit, turn: Turn, why: string, settled: boolean): void {
  const { state } = edit
  const unit = turn.unit === undefined ? undefined : state.titles.findUnit(turn.unit)
  const failures = (unit ?? state).failures + 1
  const pauses = turn.pauseAfter > 0 && failures >= turn.pauseAfter
  if (unit === undefined) state.failures = failures
  else state.titles.updateUnit(unit.name, { failures })
  if (pauses && (unit === undefined ? !state.paused : unit.paused === undefined)) {
    storePause(edit, { titleId: unit && (unit.titleId ?? turn.titleId), unit: turn.unit }, `prepare failed: ${why}`)
  }
  endTurn(edit, turn, 'failed', settled)
}

function failCleanup (edit: Edit, cleanup: Turn, why: string): void {
  const { state } = edit
  state.update(cleanup, { stage: 'stuck' })
  edit.noteMove(cleanup)
  const unit = cleanup.unit === undefined ? undefined : state.titles.updateUnit(cleanup.unit, { stuck: cleanup })
  storePause(edit, { titleId: unit?.titleId ?? cleanup.titleId, unit: cleanup.unit }, `cleanup failed: ${why}`)
  // The cleanup's seat no longer counts towards a configured capacity.
  if (unit !== undefined) advance(edit, cleanup.titleId)
}

export function hasAttemptsLeft ({ attempt, attempts, died }: Turn): boolean {
  return attempt < attempts + Number(died)
}

/** Has a task wait for a slot again, with `fields` changed. */
export function retry (edit: Edit, task: Turn, fields: Partial<Turn>): void {
  edit.state.update(task, { ...fields, stage: task.stage === 'cleaning' ? 'dirty' : 'ready' })
  edit.noteMove(task)
  restartIdleTime(edit, task)
  if (unseatIfBarred(edit, task)) advance(edit, task.titleId)
}

/** A task that failed tries again behind the others that are ready. One whose instance was lost keeps its place. */
export function failAttempt (edit: Edit, task: Turn, lost: boolean, why: string): void {
  task.died ||= lost
  if (hasAttemptsLeft(task)) retry(edit, task, { order: lost ? task.order : edit.namespace.nextFence() })
  else if (task.stage === 'cleaning') failCleanup(edit, task, why)
  else failTurn(edit, task, why, true)
}

/** Ends a hold, a task or a holder's time to stop, whose deadline has passed. */
export function lapse (edit: Edit, turn: Turn): void {
  if (turn.stage === 'granted') endTurn(edit, turn, 'expired')
  else if (turn.stage === 'stopping') endStopping(edit, turn)
  else if (turn.stage === 'settling') makeDirty(edit, turn)
  else failAttempt(edit, turn, true, 'its instance was lost')
}

/** Gives the turn as it is now, even if the sweep has not got to it yet. */
export function currentTurn (edit: Edit, name: TurnName): Turn | undefined {
  const turn = edit.state.find(name)
  if (turn === undefined || !STAGES[turn.stage].lapses || turn.deadline > edit.now) return turn
  lapse(edit, turn)
  return edit.state.find(name)
}

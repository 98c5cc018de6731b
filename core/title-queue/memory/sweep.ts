// What comes due in a queue by itself. lua/edit.lua has the same.
import { type Edit, SWEEP_LIMIT } from './edit.js'
import { advance, endCleanup, endTurn, lapse } from './moves.js'
import type { MemoryState } from './state.js'

/** Whether cleanups wait for a task that has been turned off since. */
function hasNeedlessCleanups ({ dirty, rules }: MemoryState): boolean {
  return dirty > 0 && !rules.cleanup
}

export function advanceStalled (edit: Edit): void {
  let left = edit.state.paused ? 0 : SWEEP_LIMIT
  for (const titleId of edit.state.stalled) {
    if (left-- === 0) return
    advance(edit, titleId)
  }
}

/** Idle turns go first, so that a hold which ends in the same sweep does not pass to one of them. */
export function sweep (edit: Edit): void {
  const { state, now } = edit
  const { idle, deadlines, ready, graceFrom } = state
  for (let i = 0; i < SWEEP_LIMIT; i++) {
    const turn = idle.at(0)
    if (turn === undefined || turn.idleAt > now) break
    if (graceFrom + turn.idleTimeout > now) state.setIdleAt(turn, graceFrom + turn.idleTimeout)
    else endTurn(edit, turn, 'idle')
  }
  for (let i = 0; i < SWEEP_LIMIT; i++) {
    const turn = deadlines.at(0)
    if (turn === undefined || turn.deadline > now) break
    lapse(edit, turn)
  }
  for (let i = 0; i < SWEEP_LIMIT; i++) {
    const cleanup = hasNeedlessCleanups(state) ? ready.at(0) : undefined
    if (cleanup === undefined) break
    endCleanup(edit, cleanup)
  }
  advanceStalled(edit)
}

export function nextDue ({ state, now }: Edit): number {
  if ((state.stalled.size > 0 && !state.paused) || hasNeedlessCleanups(state)) return now
  return Math.min(state.idle.at(0)?.idleAt ?? Infinity, state.deadlines.at(0)?.deadline ?? Infinity)
}

// What comes due in a queue by itself. lua/step.lua has the same.
import { advance, endCleanup, endTurn, lapse } from './moves.js'
import type { MemoryState } from './state.js'
import { type Step, SWEEP_LIMIT } from './step.js'

/** Whether cleanups wait for a task that has been turned off since. */
function hasNeedlessCleanups ({ dirty, rules }: MemoryState): boolean {
  return dirty > 0 && !rules.cleanup
}

export function advanceStalled (step: Step): void {
  let left = step.state.paused ? 0 : SWEEP_LIMIT
  for (const titleId of step.state.stalled) {
    if (left-- === 0) return
    advance(step, titleId)
  }
}

/** Idle turns go first, so that a hold which ends in the same sweep does not pass to one of them. */
export function sweep (step: Step): void {
  const { state, now } = step
  const { idle, deadlines, ready, graceFrom } = state
  for (let i = 0; i < SWEEP_LIMIT; i++) {
    const turn = idle.at(0)
    if (turn === undefined || turn.idleAt > now) break
    if (graceFrom + turn.idleTimeout > now) state.setIdleAt(turn, graceFrom + turn.idleTimeout)
    else endTurn(step, turn, 'idle')
  }
  for (let i = 0; i < SWEEP_LIMIT; i++) {
    const turn = deadlines.at(0)
    if (turn === undefined || turn.deadline > now) break
    lapse(step, turn)
  }
  for (let i = 0; i < SWEEP_LIMIT; i++) {
    const cleanup = hasNeedlessCleanups(state) ? ready.at(0) : undefined
    if (cleanup === undefined) break
    endCleanup(step, cleanup)
  }
  advanceStalled(step)
}

export function nextDue ({ state, now }: Step): number {
  if ((state.stalled.size > 0 && !state.paused) || hasNeedlessCleanups(state)) return now
  return Math.min(state.idle.at(0)?.idleAt ?? Infinity, state.deadlines.at(0)?.deadline ?? Infinity)
}

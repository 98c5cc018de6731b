// What task runners do. lua/tasks.lua has the same.
import type { OutcomeDetails, Task, TaskOutcome, TaskSettings, TurnName } from '../backend.js'
import { type Edit, SWEEP_LIMIT } from './edit.js'
import {
  advance, cleanupAfter, currentTurn, endCleanup, failAttempt, failTurn, grant, hasAttemptsLeft, makeDirty,
  mustSettle, retry, unseatIfBarred
} from './moves.js'
import { STAGES } from './stages.js'
import type { Turn } from './state.js'

/** The weight of the newest task in the average. */
const SMOOTHING = 0.25

function averageWith (average: number, took: number): number {
  return average === 0 ? took : Math.round(average + (took - average) * SMOOTHING)
}

/** Gives the turn or cleanup whose task has this fence, or else the cleanup that waits for that task to settle. */
function runningTask (edit: Edit, name: TurnName, fence: number): Turn | undefined {
  const task = currentTurn(edit, name)
  if (task !== undefined && STAGES[task.stage].hasSlot && task.fence === fence) return task
  const cleanup = currentTurn(edit, { titleId: name.titleId, who: cleanupAfter(fence) })
  return cleanup?.stage === 'settling' ? cleanup : undefined
}

function nextTask (edit: Edit, { prepares, cleans }: TaskSettings): Turn | undefined {
  const { state } = edit
  for (let i = 0; i < SWEEP_LIMIT; i++) {
    const task = state.ready.at(cleans ? 0 : state.dirty)
    if (task === undefined || (task.stage === 'ready' && !prepares)) break
    if (!unseatIfBarred(edit, task)) return task
    advance(edit, task.titleId)
  }
  return undefined
}

export function start (edit: Edit, settings: TaskSettings): Task | undefined {
  const { state, now } = edit
  const { fence, ttl, attempts, pauseAfter, concurrency } = settings
  const task = state.paused ? undefined : nextTask(edit, settings)
  if (task === undefined) return undefined
  state.setIdleAt(task, Infinity)
  state.update(task, {
    stage: task.stage === 'dirty' ? 'cleaning' : 'preparing', attempt: task.attempt + 1, attempts, pauseAfter,
    fence, since: now, deadline: now + ttl
  })
  state.concurrency = concurrency
  edit.noteMove(task)
  const { titleId, who, unit, data, attempt, cleansAfter } = task
  return { titleId, who, unit, data, attempt, cleansAfter }
}

export function prolong (edit: Edit, name: TurnName, fence: number, ttl: number): boolean {
  const task = runningTask(edit, name, fence)
  if (task !== undefined) edit.state.update(task, { deadline: Math.max(task.deadline, edit.now + ttl) })
  return task !== undefined && task.stage !== 'settling'
}

function succeed (edit: Edit, task: Turn): void {
  const { state } = edit
  const took = Math.max(1, edit.now - task.since)
  if (task.stage === 'cleaning') {
    state.cleanupMs = averageWith(state.cleanupMs, took)
    return endCleanup(edit, task)
  }
  state.taskMs = averageWith(state.taskMs, took)
  state.failures = 0
  if (task.unit !== undefined) state.titles.updateUnit(task.unit, { failures: 0 })
  grant(edit, task)
}

export function finish (edit: Edit, name: TurnName, fence: number, outcome: TaskOutcome, given: OutcomeDetails): void {
  const { why = '', stillRunning = false } = given
  const task = runningTask(edit, name, fence)
  if (task === undefined) return
  if (stillRunning && mustSettle(edit, task)) {
    if (outcome === 'failed' && task.stage === 'preparing' && !hasAttemptsLeft(task)) failTurn(edit, task, why, false)
  } else if (task.stage === 'settling') {
    if (outcome === 'unstarted' && task.attempt === 1) endCleanup(edit, task)
    else makeDirty(edit, task)
  } else if (outcome === 'done') {
    succeed(edit, task)
  } else if (outcome === 'unstarted') {
    retry(edit, task, { attempt: task.attempt - 1 })
  } else {
    failAttempt(edit, task, outcome === 'lost', why)
  }
}

// Describes a queue in memory without changing it, as lua/snapshot.lua and lua/listing.lua do on Redis.
import { toEpoch } from '../../runtime/time.js'
import {
  type HoldView, type LineView, type ListedTitle, type ListedUnit, type Pace, type Place, type QueuePause,
  type Seat, SEATS_SHOWN, type TaskProgress, type TitleState, TURNS_SHOWN, type TurnView, type UserTurn, type UserTurns
} from '../backend.js'
import { laterSeatsFor } from '../estimates.js'
import { revisionOf } from './revisions.js'
import type { MemoryState, Turn } from './state.js'

function progressOf (state: MemoryState, turn: Turn): TaskProgress {
  if (turn.stage === 'preparing') return { stage: 'preparing', startedAt: toEpoch(turn.since) }
  return { stage: 'ready', readyRank: state.ready.rankOf(turn) }
}

function seatOf (state: MemoryState, turn: Turn): Seat {
  const { stage, who, hold } = turn
  if (stage === 'granted') return { stage, who, expiresAt: toEpoch(turn.deadline) }
  if (stage === 'stopping') return { stage, hold }
  if (stage === 'dirty') return { stage, hold, readyRank: state.ready.rankOf(turn) }
  if (stage === 'settling' || stage === 'cleaning') return { stage, hold, startedAt: toEpoch(turn.since) }
  return { hold, ...progressOf(state, turn) }
}

function paceOf (state: MemoryState): Pace {
  const { rules, taskMs, cleanupMs, concurrency, ready, seated, running, backlogs, unservedSince } = state
  const started = Array.from(running, (turn) => toEpoch(turn.since)).sort((a, b) => a - b)
  const pace: Pace = { taskMs, concurrency, ready: ready.size, seated, started, backlogs: [...backlogs.values()] }
  if (rules.cleanup) pace.cleanupMs = cleanupMs
  if (unservedSince !== undefined) pace.unservedSince = toEpoch(unservedSince)
  return pace
}

export function titleStateOf (state: MemoryState, titleId: string, now: number, views: TurnView[]): TitleState {
  const line = state.lineOf(titleId)
  const { seated } = line
  const shown: TitleState = {
    now: toEpoch(now), version: String(state.version), reorderings: state.reorderings,
    capacity: state.titles.capacityOf(titleId), seated, admitted: line.admitted.size
  }
  for (let i = 0; i < Math.min(seated, SEATS_SHOWN + 1); i++) {
    const turn = line.seatAt(i === SEATS_SHOWN ? seated - 1 : i)
    if (turn !== undefined) (shown.seats ??= []).push(seatOf(state, turn))
  }
  if (state.paused || state.titles.settingsOf(titleId).paused !== undefined) shown.paused = true
  if (seated > SEATS_SHOWN) {
    shown.laterSeats = laterSeatsFor(shown, views).map((index) => [index, seatOf(state, line.seatAt(index) as Turn)])
  }
  const hasTasks = state.taskMs + state.ready.size + state.running.size + state.backlogs.size > 0
  if (hasTasks || state.rules.cleanup) shown.pace = paceOf(state)
  return shown
}

export function holdViewOf (turn: Turn): HoldView {
  const { serial, fence, deadline, unit, idleTimeout, idleAt } = turn
  const [expiresAt, stopTimeout] = [toEpoch(deadline), turn.stopTimeout || undefined]
  const idle = idleTimeout > 0 ? { timeout: idleTimeout, at: toEpoch(idleAt) } : undefined
  return { stage: 'granted', serial: String(serial), fence: String(fence), expiresAt, unit, stopTimeout, idle }
}

export function viewOf (state: MemoryState, turn: Turn): LineView | HoldView {
  const { stage, hold, capacity, needsTask, idleTimeout } = turn
  if (stage === 'granted') return holdViewOf(turn)
  const { admitted, waiting } = state.lineOf(turn.titleId)
  const position = (stage === 'waiting' ? admitted.size + waiting.rankOf(turn) : admitted.rankOf(turn)) + 1
  const [serial, priority] = [String(turn.serial), turn.priority || undefined]
  if (stage === 'waiting') return { stage, serial, priority, position, hold, capacity, needsTask, idleTimeout }
  return { serial, priority, position, hold, capacity, needsTask, idleTimeout, ...progressOf(state, turn) }
}

export function placesOf (state: MemoryState, titleId: string, offset: number, limit: number): Place[] {
  const { admitted, waiting } = state.lineOf(titleId)
  const first = admitted.slice(offset, limit)
  return [...first, ...waiting.slice(Math.max(0, offset - admitted.size), limit - first.length)].map((turn) => {
    return { who: turn.who, priority: turn.priority || undefined, requestedAt: toEpoch(turn.requestedAt) }
  })
}

export function userTurnOf (state: MemoryState, turn: Turn): UserTurn {
  const { titleId, who, unit } = turn
  const view = viewOf(state, turn)
  if (view.stage === 'granted') return { titleId, who, unit, fence: view.fence }
  return { titleId, who, unit, position: view.position, requestedAt: toEpoch(turn.requestedAt) }
}

export function turnsOf (state: MemoryState, userId: string, offset: number): UserTurns {
  const all = [...state.users.of(userId)]
  return { turns: all.slice(offset, offset + TURNS_SHOWN).map((turn) => userTurnOf(state, turn)), total: all.length }
}

export function pauseOf ({ revision, paused, pauseReason, pausedBy }: MemoryState): QueuePause {
  return { revision, paused, pauseReason, pausedBy }
}

function unitsOf ({ titles }: MemoryState, titleId: string, seats: Turn[]): ListedUnit[] {
  const stages = new Map(seats.flatMap(({ unit, stage }) => unit === undefined ? [] : [[unit, stage] as const]))
  return [...new Set([...stages.keys(), ...titles.unitsOf(titleId)])].flatMap((name) => {
    const [unit, stage] = [titles.findUnit(name), stages.get(name)]
    const removed = unit?.titleId !== titleId || undefined
    // A unit that has left is shown only for as long as one of the title's seats is using it.
    if (removed && (stage ?? 'stuck') === 'stuck') return []
    const elsewhere = unit?.takenBy === undefined ? undefined : 'elsewhere' as const
    const { paused, pausedBy } = unit ?? {}
    return { unit: name, stage: stage ?? (unit?.stuck && 'stuck') ?? elsewhere, paused, pausedBy, removed }
  })
}

export function summaryOf (state: MemoryState, titleId: string, now: number): ListedTitle {
  const { stuck, cleanups, holders, admitted, waiting } = state.lineOf(titleId)
  const seats = [stuck, cleanups, holders, admitted].flatMap((section) => section.slice(0, Infinity))
  const isOwn = ({ unit }: Turn): boolean => unit === undefined || state.titles.findUnit(unit)?.titleId === titleId
  const { paused, pausedBy, capacity, configured } = state.titles.settingsOf(titleId)
  const units = configured === undefined ? undefined : true
  return {
    titleId,
    revision: revisionOf(state, titleId),
    waiting: admitted.size + waiting.size,
    holders: seats.filter(({ stage, deadline }) => stage === 'granted' && deadline > now)
      .map(({ who, unit, fence, deadline }) => ({ who, unit, fence: String(fence), expiresAt: toEpoch(deadline) })),
    preparing: seats.filter(({ stage }) => stage === 'preparing').map(({ who }) => who),
    cleanups: stuck.slice(0, Infinity).filter(isOwn).length + cleanups.size || undefined,
    paused,
    pausedBy,
    configured: (capacity ?? units) === undefined ? undefined : { capacity, units },
    capacity: state.titles.capacityOf(titleId),
    standing: state.standingOf(titleId),
    units: unitsOf(state, titleId, seats)
  }
}

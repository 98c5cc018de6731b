import { toEpoch } from '../runtime/time.js'
import { type HoldView, type LineView, type Listing, type Pace, type Scene, type Seat, SEATS_SHOWN } from './backend.js'
import type { MemoryState, Title, Turn } from './memory-state.js'

// Describes a queue in memory without changing it, as lua/sight.lua and lua/listing.lua do on Redis.

function markOf (state: MemoryState, turn: Turn): number {
  if (turn.stage === 'ready') return state.ready.rankOf(turn)
  return turn.stage === 'preparing' ? toEpoch(turn.since) : 0
}

function seatOf (state: MemoryState, turn: Turn): Seat {
  if (turn.stage === 'granted') return { stage: 'granted', userId: turn.userId, mark: toEpoch(turn.deadline) }
  return { stage: turn.stage === 'preparing' ? 'preparing' : 'ready', mark: markOf(state, turn), hold: turn.hold }
}

function paceOf ({ taskMs, concurrency, ready, seated, preparing, backlogs }: MemoryState): Pace {
  const started = Array.from(preparing, (turn) => toEpoch(turn.since)).sort((a, b) => a - b)
  return { taskMs, concurrency, ready: ready.size, seated, started, backlogs: [...backlogs.values()] }
}

export function sceneOf (state: MemoryState, title: Title, now: number): Scene {
  const { seated, admitted } = title
  const scene: Scene = { now: toEpoch(now), version: String(state.version), seated, admitted }
  for (let i = 0; i < Math.min(seated, SEATS_SHOWN + 1); i++) {
    const turn = title.at(i === SEATS_SHOWN ? seated - 1 : i)
    if (turn !== undefined) (scene.seats ??= []).push(seatOf(state, turn))
  }
  if (state.taskMs > 0) scene.pace = paceOf(state)
  return scene
}

export function viewOf (state: MemoryState, title: Title, turn: Turn): LineView | HoldView {
  const { stage, hold, capacity, needsTask, idleTimeout } = turn
  const ticket = String(turn.ticket)
  if (stage === 'granted') return { stage, ticket, fence: String(turn.fence), expiresAt: toEpoch(turn.deadline) }
  return { stage, ticket, mark: markOf(state, turn), position: title.line.rankOf(turn) + 1, hold, capacity, needsTask, idleTimeout }
}

export function summariesOf (state: MemoryState, now: number): Listing['titles'] {
  return Array.from(state.titles, ([titleId, { holders, line, admitted }]) => ({
    titleId,
    waiting: line.size,
    holders: holders.slice(0, Infinity).filter((turn) => turn.deadline > now)
      .map((turn) => ({ userId: turn.userId, fence: String(turn.fence), expiresAt: toEpoch(turn.deadline) })),
    preparing: line.slice(0, admitted).filter((turn) => turn.stage === 'preparing').map((turn) => turn.userId)
  }))
}

import type { Namespace } from '../../store/memory/namespace.js'
import type { Change, News } from '../backend.js'
import type { MemoryState, Turn } from './state.js'

// lua/format.lua and lua/edit.lua have the same constants, and explain them.
export const REMEMBER_MS = 600_000
export const SWEEP_LIMIT = 32

/** One operation on a queue, and what it has to tell afterwards. lua/notes.lua collects the same. */
export class Edit {
  readonly state: MemoryState
  readonly namespace: Namespace
  readonly now: number
  /** The figures of the news are filled in when the operation ends. */
  readonly news: News = { at: '', startable: false, waiting: 0 }
  readonly changes: Change[] = []
  admissionsLeft = 2 * SWEEP_LIMIT

  constructor (state: MemoryState, namespace: Namespace, now: number) {
    this.state = state
    this.namespace = namespace
    this.now = now
  }

  /** Notes that the title's waits may have changed. */
  noteTitle (titleId: string): void {
    const moved = this.news.moved ??= []
    if (!moved.includes(titleId)) moved.push(titleId)
    this.news.changed = true
    this.state.version++
  }

  /** Notes that the turn has moved, and with it those behind it in the title's line. */
  noteMove ({ titleId, who }: Turn): void {
    this.noteTitle(titleId)
    this.news.movedTurns ??= []
    this.news.movedTurns.push({ titleId, who })
  }

  noteChange (type: Change['type'], turn: Turn, details?: Pick<Change, 'expiresAt' | 'reason'>): void {
    const { who, titleId, unit, data } = turn
    this.news.changed = true
    const held = turn.stage === 'granted'
    const since = held && type === 'ended' ? turn.since : turn.requestedAt
    const change: Change = { type, who, titleId, data, at: this.now, since, ...details }
    if (unit !== undefined) change.unit = unit
    if (held) change.fence = String(turn.fence)
    if (this.state.rules.history) this.state.events.add(change)
    this.changes.push(change)
  }
}

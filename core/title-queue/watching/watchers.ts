import { chunks, Pacer, PER_PASS } from '../../runtime/pacing.js'
import type { Store } from '../../store/store.js'
import type { News, QueueBackend, TurnName } from '../backend.js'
import type { TurnSnapshot } from '../status.js'
import { type Interest, type WatchContext, WatchedLine, type Watcher } from './watched-line.js'

/** A watcher that begins once its turn has been requested. */
export interface RequestWatcher {
  /** Resolves once `onSnapshot` has had the request's snapshot, and rejects if the request fails. */
  readonly started: Promise<void>
  /** Whether the request has failed. */
  readonly refused: boolean
  /** Ends the watching. It must always be called. */
  close (): void
}

/** All watchers of one queue on this instance, by title. */
export class Watchers {
  readonly #lines = new Map<string, WatchedLine>()
  /** For each turn that is being requested: by how many callers, and how often news has named it meanwhile. */
  readonly #requested = new Map<string, { callers: number, moves: number }>()
  readonly #context: WatchContext
  /** How often news may have been missed, which could have concerned any turn. */
  #gaps = 0

  constructor (store: Store, backend: QueueBackend, ttl: number) {
    this.#context = { store, backend, ttl, looks: new Pacer() }
  }

  /** Calls `onSnapshot` each time that the turn is seen anew, whether or not it has changed. */
  add ({ titleId, who }: TurnName, interest: Interest, onSnapshot: (snapshot: TurnSnapshot) => void): Watcher {
    const line = this.#lines.get(titleId) ?? new WatchedLine(this.#context, titleId, () => this.#lines.delete(titleId))
    this.#lines.set(titleId, line)
    return line.add(who, interest, onSnapshot)
  }

  /**
   * Makes the request, and then watches its turn. Until the answer it only counts the turn's moves, since a crowd of
   * requests may wait for the store, and be refused.
   */
  addAfter (
    request: () => Promise<TurnSnapshot>, name: TurnName, onSnapshot: (snapshot: TurnSnapshot) => void
  ): RequestWatcher {
    const key = keyOf(name)
    const counts = this.#requested.get(key) ?? { callers: 0, moves: 0 }
    if (counts.callers++ === 0) this.#requested.set(key, counts)
    const movesBefore = counts.moves + this.#gaps
    let watcher: Watcher | undefined
    let closed = false
    const begin = (snapshot: TurnSnapshot): Promise<void> | void => {
      this.#stopCounting(key, counts)
      if (closed) return onSnapshot(snapshot)
      watcher = this.add(name, 'turn', onSnapshot)
      return watcher.start(snapshot, counts.moves + this.#gaps !== movesBefore)
    }
    const refuse = (error: unknown): never => {
      this.#stopCounting(key, counts)
      result.refused = true
      throw error
    }
    const result = {
      started: request().then(begin, refuse),
      refused: false,
      close () {
        closed = true
        watcher?.close()
      }
    }
    return result
  }

  /** Has those whom the news concerns ask the store again. */
  onNews ({ moved = [], movedTurns = [], movedAll = false }: News): void {
    if (movedAll) void this.refreshAll()
    for (const turn of movedTurns) {
      this.#lines.get(turn.titleId)?.markMoved(turn.who)
      const counts = this.#requested.get(keyOf(turn))
      if (counts !== undefined) counts.moves++
    }
    for (const titleId of moved) this.#lines.get(titleId)?.onMove()
  }

  /** Has every watcher ask the store again, some titles at a time. Resolves once all have tried. */
  async refreshAll (): Promise<void> {
    this.#gaps++
    for (const lines of chunks([...this.#lines.values()], PER_PASS)) {
      await Promise.all(lines.map((line) => line.refreshAll()))
    }
  }

  #stopCounting (key: string, counts: { callers: number }): void {
    if (--counts.callers === 0) this.#requested.delete(key)
  }
}

function keyOf ({ titleId, who }: TurnName): string {
  return JSON.stringify([titleId, who])
}

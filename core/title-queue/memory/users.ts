import type { TurnName } from '../backend.js'
import { ownerOf } from '../input/who.js'

/** Each user's turns. Most users have only one, which is kept without a set around it. */
export class TurnsByUser<Turn extends TurnName> {
  readonly #turns = new Map<string, Turn | Set<Turn>>()

  add (turn: Turn): void {
    const { userId } = ownerOf(turn.who)
    const others = this.#turns.get(userId)
    if (others instanceof Set) others.add(turn)
    else this.#turns.set(userId, others === undefined ? turn : new Set([others, turn]))
  }

  delete (turn: Turn): void {
    const { userId } = ownerOf(turn.who)
    const all = this.#turns.get(userId)
    if (all instanceof Set && all.size > 1) all.delete(turn)
    else this.#turns.delete(userId)
  }

  countOf (userId: string): number {
    const all = this.#turns.get(userId)
    return all instanceof Set ? all.size : Number(all !== undefined)
  }

  of (userId: string): Iterable<Turn> {
    const all = this.#turns.get(userId)
    return all instanceof Set ? all : all === undefined ? [] : [all]
  }
}

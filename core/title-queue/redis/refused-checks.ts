import { copyError } from '../../common/errors.js'
import { deferred, type Deferred } from '../../common/promises.js'
import type { LineSnapshot, TurnName } from '../backend.js'

/** How many turns are read at once. It takes Redis a millisecond or two. */
const PER_ROUND = 128
/** How many turns may wait for a round. More are a flood of checks, which is then itself the overload. */
export const MOST_WAITING = 4096

/** Reads some turns of one title with a call that an overloaded store does not refuse. */
export type ReadTurns = (titleId: string, whos: string[], byUser: boolean) => Promise<LineSnapshot>

interface Waiting extends TurnName {
  byUser: boolean
  answer: Deferred<LineSnapshot>
}

/**
 * Serves the checks that flow control has refused, since a check is how a user keeps a place or a hold. They go ahead
 * of new work, but only one round at a time and once for each turn, so that a flood of them cannot crowd out the rest.
 */
export class RefusedChecks {
  readonly #read: ReadTurns
  readonly #waiting = new Map<string, Waiting>()
  #serving = false

  constructor (read: ReadTurns) {
    this.#read = read
  }

  /** Gives the turn as the next round with room finds it, or nothing if too many are waiting. */
  add (name: TurnName, byUser: boolean): Promise<LineSnapshot> | undefined {
    const key = JSON.stringify([name.titleId, name.who, byUser])
    let waiting = this.#waiting.get(key)
    if (waiting === undefined) {
      if (this.#waiting.size >= MOST_WAITING) return undefined
      this.#waiting.set(key, waiting = { ...name, byUser, answer: deferred() })
    }
    if (!this.#serving) void this.#serve()
    return waiting.answer.promise.catch((error: unknown) => Promise.reject(copyError(error)))
  }

  /** If a round fails, so do all checks that wait, since each further round could take a whole `storeTimeout`. */
  async #serve (): Promise<void> {
    this.#serving = true
    while (this.#waiting.size > 0) {
      const calls = this.#nextRound()
      await Promise.all(calls.map((turns) => this.#answer(turns))).catch((error: unknown) => {
        for (const { answer } of [...calls.flat(), ...this.#waiting.values()]) answer.reject(error)
        this.#waiting.clear()
      })
    }
    this.#serving = false
  }

  /** Takes the turns that have waited longest, in groups that can each share a call. */
  #nextRound (): [Waiting, ...Waiting[]][] {
    const calls = new Map<string, [Waiting, ...Waiting[]]>()
    let room = PER_ROUND
    for (const [key, waiting] of this.#waiting) {
      if (room-- === 0) break
      this.#waiting.delete(key)
      const call = `${waiting.byUser} ${waiting.titleId}`
      calls.set(call, [waiting, ...calls.get(call) ?? []])
    }
    return [...calls.values()]
  }

  async #answer (group: [Waiting, ...Waiting[]]): Promise<void> {
    const [{ titleId, byUser }] = group
    const { title, turns } = await this.#read(titleId, group.map(({ who }) => who), byUser)
    group.forEach(({ answer }, i) => answer.resolve({ title, turns: turns.slice(i, i + 1) }))
  }
}

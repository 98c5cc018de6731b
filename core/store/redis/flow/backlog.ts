import type { Call } from '../call.js'
import type { Priority } from '../script.js'
import { Rounds } from './rounds.js'

/** Each priority has a lane. Large values have one more, so that they hold up nothing else. */
export type Lane = Priority | 'large'

/** Whose load a call is: its party's if it has one, and otherwise that of its key. */
export function partyOf (call: Call): string | undefined {
  return call.party ?? call.subject
}

/** A call in a backlog. */
export class Waiting {
  readonly call: Call
  readonly party: string | undefined
  lane: Lane
  round = 0
  /** When its `storeTimeout` began, on the scale of `now()`. */
  since: number
  /** The call's neighbours among the calls for the same subject. */
  earlier: Waiting | undefined
  later: Waiting | undefined

  constructor (call: Call, lane: Lane, since: number, earlier: Waiting | undefined) {
    this.call = call
    this.party = earlier?.party ?? partyOf(call)
    this.lane = lane
    this.since = since
  }
}

/**
 * The calls that wait in this process. The lane `new` is fair to its parties, and the others are first come, first
 * served. The calls for one subject keep their order, provided that `new` is served only when `promised` is empty.
 */
export class Backlog {
  readonly lanes = {
    renewal: new Set<Waiting>(), promised: new Set<Waiting>(), new: new Rounds<Waiting>(), large: new Set<Waiting>()
  }

  size = 0
  /** How many calls are new work, in whichever lane they are. */
  newWork = 0
  /** The size of the large values that wait. */
  largeBytes = 0
  /** The same for each party that has any, and the party that has been seen to have most. */
  readonly #largeBytesOf = new Map<string | undefined, number>()
  #heaviest: string | undefined
  readonly #lastFor = new Map<string, Waiting>()

  add (call: Call, since: number): void {
    const { priority } = call.operation
    const subject = priority === 'renewal' ? undefined : call.subject
    const last = subject === undefined ? undefined : this.#lastFor.get(subject)
    const waiting = new Waiting(call, this.#laneFor(call, last), since, last)
    if (last !== undefined) {
      if (waiting.lane !== 'new') this.#moveAhead(last, waiting.lane)
      waiting.earlier = last
      last.later = waiting
    }
    if (subject !== undefined) this.#lastFor.set(subject, waiting)
    this.lanes[waiting.lane].add(waiting)
    this.size++
    if (priority === 'new') this.newWork++
    if (call.isLarge) this.#countLarge(call, call.size)
  }

  remove (waiting: Waiting): void {
    const { call, lane, earlier, later } = waiting
    this.lanes[lane].delete(waiting)
    this.size--
    if (call.operation.priority === 'new') this.newWork--
    if (call.isLarge) this.#countLarge(call, -call.size)
    if (earlier !== undefined) earlier.later = later
    if (later !== undefined) later.earlier = earlier
    const { subject } = call
    if (subject === undefined || this.#lastFor.get(subject) !== waiting) return
    if (earlier === undefined) this.#lastFor.delete(subject)
    else this.#lastFor.set(subject, earlier)
  }

  * [Symbol.iterator] (): Iterator<Waiting> {
    for (const lane of Object.values(this.lanes)) yield* lane
  }

  /** At most how many calls would be sent before `call`, of the kinds whose pace is measured. */
  aheadOf (call: Call): number {
    const { promised, new: rounds, large } = this.lanes
    return rounds.aheadOf(partyOf(call)) + Math.min(this.newWork, promised.size + large.size)
  }

  /** The size of the large values that count against `call`. That leaves out those of the heaviest other party. */
  largeBytesFor ({ party }: Call): number {
    const isOther = party !== undefined && this.#heaviest !== undefined && party !== this.#heaviest
    return this.largeBytes - (isOther ? this.#largeBytesOf.get(this.#heaviest) ?? 0 : 0)
  }

  #countLarge ({ party }: Call, change: number): void {
    const bytes = (this.#largeBytesOf.get(party) ?? 0) + change
    this.largeBytes += change
    if (bytes === 0) this.#largeBytesOf.delete(party)
    else this.#largeBytesOf.set(party, bytes)
    if (bytes > (this.#largeBytesOf.get(this.#heaviest) ?? 0)) this.#heaviest = party
  }

  /** A call for a subject that floods the line stays behind that flood. It would otherwise take it past everyone. */
  #laneFor (call: Call, last: Waiting | undefined): Lane {
    if (call.isLarge || last?.lane === 'large') return 'large'
    return last?.lane === 'new' && this.lanes.new.isFarBack(last) ? 'new' : call.operation.priority
  }

  /** A call that goes ahead of others takes the earlier calls for its subject along. `last` is the latest of those. */
  #moveAhead (last: Waiting, lane: Lane): void {
    const moving: Waiting[] = []
    for (let next: Waiting | undefined = last; next !== undefined && next.lane !== lane; next = next.earlier) {
      moving.push(next)
    }
    for (const waiting of moving.reverse()) {
      this.lanes[waiting.lane].delete(waiting)
      waiting.lane = lane
      this.lanes[lane].add(waiting)
    }
  }
}

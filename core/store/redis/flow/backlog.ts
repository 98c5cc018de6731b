import type { Call } from '../call.js'
import type { Priority } from '../script.js'

/** Each priority has a lane. Large values have one more, so that they hold up nothing else. */
export type Lane = Priority | 'large'

/** A call in a backlog. */
export class Waiting {
  readonly call: Call
  lane: Lane
  /** When its `storeTimeout` began, on the scale of `now()`. */
  since: number
  /** The call's neighbours among the calls for the same subject. */
  earlier: Waiting | undefined
  later: Waiting | undefined

  constructor (call: Call, lane: Lane, since: number) {
    this.call = call
    this.lane = lane
    this.since = since
  }
}

/**
 * The calls that wait in this process, in lanes that are each first come, first served. The calls for one subject keep
 * their order, provided that `new` is served only when `promised` is empty.
 */
export class Backlog {
  readonly lanes: Readonly<Record<Lane, Set<Waiting>>> = {
    renewal: new Set(), promised: new Set(), new: new Set(), large: new Set()
  }

  size = 0
  /** How many calls are new work, in whichever lane they are. */
  newWork = 0
  /** The size of the large values that wait. */
  largeBytes = 0
  readonly #lastFor = new Map<string, Waiting>()

  add (call: Call, since: number): void {
    const { priority } = call.operation
    const subject = priority === 'renewal' ? undefined : call.subject
    const last = subject === undefined ? undefined : this.#lastFor.get(subject)
    const waiting = new Waiting(call, call.isLarge || last?.lane === 'large' ? 'large' : priority, since)
    if (last !== undefined) {
      if (waiting.lane !== 'new') this.#moveAhead(last, waiting.lane)
      waiting.earlier = last
      last.later = waiting
    }
    if (subject !== undefined) this.#lastFor.set(subject, waiting)
    this.lanes[waiting.lane].add(waiting)
    this.size++
    if (priority === 'new') this.newWork++
    if (call.isLarge) this.largeBytes += call.size
  }

  remove (waiting: Waiting): void {
    const { call, lane, earlier, later } = waiting
    this.lanes[lane].delete(waiting)
    this.size--
    if (call.operation.priority === 'new') this.newWork--
    if (call.isLarge) this.largeBytes -= call.size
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

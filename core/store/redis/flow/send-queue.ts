import { BATCH_SIZE } from '../batches/batch.js'
import type { Call } from '../call.js'
import type { Tag } from '../keyspace.js'
import { Admission } from './admission.js'
import { Backlog, type Lane, partyOf, type Waiting } from './backlog.js'
import { LargeValueLimit } from './large-values.js'
import type { SendWindow } from './send-window.js'

/** While Redis is silent, this many new calls wait for its return. A quiet app thus never has one refused. */
const MOST_DURING_SILENCE = 1000

/**
 * Silence takes a whole `storeTimeout` to show, and all the calls of that time could fill the heap. So a line that has
 * stood still for half of it takes new calls only up to this length.
 */
const MOST_AT_A_STANDSTILL = 10_000

/** A line of fewer calls than this is short. */
const SHORT_LINE = 400

/** Why a call is given up without having been sent. */
export type Refusal = 'overloaded' | 'silent' | 'timedOut'

/** Where a queue's calls end up. */
export interface Outlet {
  send (call: Call, tag: Tag, window: SendWindow): void
  /** Gives up a call, which has waited `since` that moment of `now()`. */
  refuse (call: Call, why: Refusal, tag: Tag, since: number): void
}

/**
 * Holds the calls of one tag that cannot be sent yet, and decides which of them are sent, and which given up. It has no
 * clock and no connection: `FlowControl` drives it.
 */
export class SendQueue {
  readonly tag: Tag
  /** The send window of the socket that this queue's calls go to. */
  window: SendWindow
  /**
   * The calls that were made in this pass of the event loop. Their time starts when the pass ends, however long their
   * caller takes.
   */
  readonly arrivals: Call[] = []
  readonly #backlog = new Backlog()
  readonly #largeValues = new LargeValueLimit()
  readonly #admission: Admission
  readonly #outlet: Outlet
  readonly #storeTimeout: number
  #newWorkSentAt = -Infinity

  constructor (tag: Tag, window: SendWindow, outlet: Outlet, storeTimeout: number) {
    this.tag = tag
    this.window = window
    this.#outlet = outlet
    this.#storeTimeout = storeTimeout
    this.#admission = new Admission(storeTimeout)
  }

  get isEmpty (): boolean {
    return this.#backlog.size === 0 && this.arrivals.length === 0
  }

  calls (): Call[] {
    return [...Array.from(this.#backlog, ({ call }) => call), ...this.arrivals]
  }

  /** Puts the arrivals in the backlog, or refuses them. */
  admit (time: number, silent: boolean): void {
    const longest = this.#standsStill(time) ? MOST_AT_A_STANDSTILL : Infinity
    for (const call of this.arrivals.splice(0)) {
      const refusal = call.operation.priority === 'new' ? this.#refusalOf(call, time, silent, longest) : undefined
      if (refusal === undefined) this.#backlog.add(call, time)
      else this.#outlet.refuse(call, refusal, this.tag, time)
    }
  }

  /** Sends up to a batch of calls from `lane`, as far as the window has room. Gives whether there were any. */
  sendFrom (lane: Lane, time: number): boolean {
    const backlog = this.#backlog
    let sent = 0
    let newWork = 0
    for (const waiting of backlog.lanes[lane]) {
      const { call } = waiting
      if (sent === BATCH_SIZE || !this.#hasRoomFor(waiting)) break
      const isNewWork = call.operation.priority === 'new'
      const deadline = lane === 'large' ? Infinity : this.#deadlineOf(waiting)
      if (deadline - time <= (isNewWork ? this.#timeOnWire : 0)) {
        this.#refuse(waiting, 'timedOut')
        continue
      }
      backlog.remove(waiting)
      call.deadline = deadline
      this.#outlet.send(call, this.tag, this.window)
      sent++
      if (isNewWork || lane === 'new') newWork++
      if (!call.isLarge) continue
      this.window.largeValueSentAt = time
      this.#largeValues.onSent(call, backlog.largeBytes, time)
    }
    if (newWork > 0) this.#newWorkSentAt = time
    this.#admission.onSent(newWork, Math.max(backlog.newWork, backlog.lanes.new.size), time)
    return sent > 0
  }

  /**
   * Gives up the calls whose time is over, and new work that is too far back to be answered in time. Gives the next
   * deadline of those that stay.
   */
  review (time: number): number {
    const backlog = this.#backlog
    let next = Infinity
    let ahead = 0
    for (const waiting of backlog) {
      const deadline = this.#deadlineOf(waiting)
      const isNewWork = waiting.call.operation.priority === 'new'
      if (deadline <= time) {
        this.#refuse(waiting, 'timedOut')
      } else if (isNewWork && !this.#admission.mayBeSentWithin(ahead, deadline - time)) {
        this.#refuse(waiting, 'overloaded')
      } else {
        if (isNewWork || waiting.lane === 'new') ahead++
        next = Math.min(next, deadline)
      }
    }
    this.#admission.onSent(0, ahead, time)
    if (backlog.largeBytes === 0) this.#largeValues.reset()
    return next
  }

  /** Does not count the last `ms` against the calls that wait. */
  postpone (ms: number): void {
    for (const waiting of this.#backlog) waiting.since = this.#deadlineOf(waiting) - this.#storeTimeout + ms
  }

  /** New work with less time left than this would only fail on the wire, and then have to be undone. */
  get #timeOnWire (): number {
    return Math.min(2 * this.window.roundTrip, this.#storeTimeout / 2)
  }

  /** A large value waits for as long as those ahead of it move, and has a whole `storeTimeout` once it is sent. */
  #deadlineOf ({ lane, since }: Waiting): number {
    return (lane === 'large' ? Math.max(since, this.window.largeValueSentAt) : since) + this.#storeTimeout
  }

  /** Whether the line has stood still. This goes by the first call's time, which leaves out a stall of this process. */
  #standsStill (time: number): boolean {
    const [first] = this.#backlog.lanes.new
    return first !== undefined && time - Math.max(first.since, this.#newWorkSentAt) > this.#storeTimeout / 2
  }

  #refusalOf (call: Call, time: number, silent: boolean, longest: number): Refusal | undefined {
    const { newWork } = this.#backlog
    if (silent) return call.operation.skippable === true || newWork >= MOST_DURING_SILENCE ? 'silent' : undefined
    const admitted = newWork < longest
      && this.#largeValues.admits(call, this.#backlog.largeBytesFor(call))
      && this.#hasTimeFor(call, time)
    return admitted ? undefined : 'overloaded'
  }

  /**
   * A flood on one key can make the pace look so slow that even a short line seems too long. So while few parties
   * wait, each keeps a place near the front. The flood's outcomes and releases do not count against that place.
   */
  #hasTimeFor (call: Call, time: number): boolean {
    if (this.#admission.admits(this.#backlog.aheadOf(call), this.#timeOnWire, time)) return true
    const [rounds, party] = [this.#backlog.lanes.new, partyOf(call)]
    return rounds.aheadOf(party) < SHORT_LINE && rounds.hasPlaceFor(party)
  }

  #hasRoomFor ({ call, lane }: Waiting): boolean {
    if (call.isLarge) return this.window.hasRoomForLargeValues
    if (lane !== 'new') return this.window.hasRoomForPromises
    return this.window.hasRoomForNewWork && this.#backlog.lanes.promised.size === 0
  }

  #refuse (waiting: Waiting, why: Refusal): void {
    this.#backlog.remove(waiting)
    this.#outlet.refuse(waiting.call, why, this.tag, waiting.since)
  }
}

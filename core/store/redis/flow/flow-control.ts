import { copyError, withoutStack } from '../../../common/errors.js'
import type { Alarm, Clock } from '../../../runtime/clock.js'
import { now } from '../../../runtime/time.js'
import type { BatchSender } from '../batches/batch-sender.js'
import type { Batcher } from '../batches/batcher.js'
import type { Call } from '../call.js'
import type { Connection } from '../connection/connection.js'
import type { Watchdog } from '../connection/watchdog.js'
import { noAnswer, Overload, unavailable } from '../errors.js'
import type { Tag } from '../keyspace.js'
import type { Lane } from './backlog.js'
import { type Outlet, type Refusal, SendQueue } from './send-queue.js'
import { SendWindow } from './send-window.js'

/** How often calls that wait are looked at when nothing else happens, as while the client reconnects. */
const TICK_MS = 20
/** How often the whole backlog is gone through, unless a deadline comes sooner. */
const REVIEW_MS = 100
/** For how long after a refusal the store is reported as overloaded. */
const REPORT_MS = 2000

export interface FlowParts {
  connection: Connection
  batcher: Batcher
  sender: BatchSender
  watchdog: Watchdog
  clock: Clock
  storeTimeout: number
}

/**
 * Decides when each call goes to Redis. While Redis keeps up, that is at once. Otherwise calls wait in this process,
 * where they can be put in order of priority, and given up without leaving anything to undo.
 */
export class FlowControl implements Outlet {
  readonly #parts: FlowParts
  readonly #queues = new Map<Tag, SendQueue>()
  /** The queues that have calls. The one that sent last is at the end. */
  readonly #waiting = new Set<SendQueue>()
  /**
   * The send windows by socket, so that a new connection starts afresh, and a silent node of a Cluster holds up no
   * other.
   */
  readonly #windows = new WeakMap<object, SendWindow>()
  /** The queues whose window has been looked up in this pass of the event loop. */
  #current: SendQueue[] = []
  readonly #tick: Alarm
  #scheduled = false
  /** The last pass of the event loop at whose end calls were waiting. */
  #waitedAt = Infinity
  #reviewAt = 0
  #overloadedAt = -Infinity

  constructor (parts: FlowParts) {
    this.#parts = parts
    this.#tick = parts.clock.alarm(() => this.#schedule())
    parts.sender.onRoom = () => this.#waiting.size > 0 && this.#schedule()
  }

  /** Whether calls have been refused lately because Redis could not keep up. */
  get overloaded (): boolean {
    return now() - this.#overloadedAt < REPORT_MS
  }

  /** `tag` is that of the batch in which the call will go. */
  add (call: Call, tag: Tag): void {
    const { sender, watchdog } = this.#parts
    const queue = this.#queueOf(tag)
    const keepsUp = queue.isEmpty && queue.window.hasRoomForNewWork && sender.takes(tag) && !watchdog.isSilent(tag)
    // While the connection holds calls back, the boot's own probes must still get through.
    const isBootProbe = call.operation.probe === true && this.#parts.connection.heldBackBy !== undefined
    if ((keepsUp && !call.isLarge) || isBootProbe) {
      this.send(call, tag, queue.window)
    } else {
      queue.arrivals.push(call)
      this.#waiting.add(queue)
    }
    this.#schedule()
  }

  /** The calls that have not been sent yet. */
  waitingCalls (): Call[] {
    return [...this.#waiting].flatMap((queue) => queue.calls())
  }

  /** Forgets the calls that wait, and gives them. */
  clear (): Call[] {
    const calls = this.waitingCalls()
    this.#waiting.clear()
    this.#queues.clear()
    return calls
  }

  send (call: Call, tag: Tag, window: SendWindow): void {
    window.add(call)
    this.#parts.batcher.add(call, tag, window)
  }

  refuse (call: Call, why: Refusal, tag: Tag, since: number): void {
    const { sender, watchdog, storeTimeout } = this.#parts
    if (why === 'timedOut') watchdog.onTimeout(tag, since)
    const overloaded = sender.takes(tag) && !watchdog.isSilent(tag)
    if (overloaded) this.#overloadedAt = now()
    call.failWithoutEffect(withoutStack(() => {
      return unavailable(overloaded ? new Overload() : copyError(sender.obstacleFor(tag)) ?? noAnswer(storeTimeout))
    }))
  }

  #queueOf (tag: Tag): SendQueue {
    let queue = this.#queues.get(tag)
    if (queue !== undefined && this.#current.includes(queue)) return queue
    const socket = this.#parts.connection.socketOf(tag.prefix)
    const window = this.#windows.get(socket) ?? new SendWindow()
    if (window !== queue?.window) this.#windows.set(socket, window)
    if (queue === undefined) this.#queues.set(tag, queue = new SendQueue(tag, window, this, this.#parts.storeTimeout))
    queue.window = window
    this.#current.push(queue)
    return queue
  }

  /**
   * A lone caller's batch is sent at once. Under load, it pays to gather the calls from the rest of the pending I/O.
   * A refusal waits for that too, or a caller who tries again at once would keep timers and sockets out.
   */
  #schedule (): void {
    if (this.#scheduled) return
    this.#scheduled = true
    if (this.#parts.sender.idle && this.#waiting.size === 0) process.nextTick(this.#endTurn)
    else setImmediate(this.#endTurn)
  }

  readonly #endTurn = (): void => {
    this.#scheduled = false
    this.#current = []
    if (this.#waiting.size > 0) this.#parts.clock.background.run(() => this.#serve(now()))
    this.#parts.batcher.flush()
  }

  #serve (time: number): void {
    const { sender, watchdog, storeTimeout } = this.#parts
    // Callers are not failed for the time in which this process stood still.
    const stall = time - this.#waitedAt - Math.max(storeTimeout / 4, 2 * TICK_MS)
    for (const { tag } of this.#waiting) {
      const queue = this.#queueOf(tag)
      if (stall > 0) queue.postpone(stall)
      queue.admit(time, watchdog.isSilent(tag))
    }

    const open = [...this.#waiting].filter(({ tag }) => sender.takes(tag))
    for (const { window } of open) window.resize()
    const refilled = open.filter(({ window }) => window.isWorthRefilling)
    this.#sendAlternately(open, 'renewal', time)
    this.#sendAlternately(open, 'promised', time)
    this.#sendAlternately(refilled, 'new', time)
    this.#sendAlternately(open, 'large', time)

    if (time >= this.#reviewAt) {
      this.#reviewAt = Math.min(time + REVIEW_MS, ...Array.from(this.#waiting, (queue) => queue.review(time)))
    }
    for (const queue of this.#waiting) if (queue.isEmpty) this.#waiting.delete(queue)
    this.#current = []
    this.#waitedAt = this.#waiting.size > 0 ? time : Infinity
    this.#tick.set(this.#waitedAt + TICK_MS)
  }

  /** Queues that share a window alternate, a batch at a time. */
  #sendAlternately (queues: SendQueue[], lane: Lane, time: number): void {
    while (queues.length > 0) {
      queues = queues.filter((queue) => queue.sendFrom(lane, time))
      for (const queue of queues) if (this.#waiting.delete(queue)) this.#waiting.add(queue)
    }
  }
}

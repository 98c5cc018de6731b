import type { Redis } from 'ioredis'
import type { Clock } from '../../runtime/clock.js'
import { now } from '../../runtime/time.js'
import lua from './lua.generated.js'
import { type Connection, destroy } from './connection.js'

/** How long one WAIT may block, and so how long a newcomer waits for the next round while replicas are missing. */
const ROUND_MS = 100
const RETRY_MS = 20

const TOUCH = lua.touch.join('\n')

interface Request {
  receipt: string
  number: string
  deadline: number
  resolve: (confirmed: boolean) => void
}

/** One primary's side connection, and the requests for its next round. */
interface Lane {
  client: Redis
  requests: Request[]
  running: boolean
}

/**
 * Finds out whether replicas have a batch. WAIT blocks its connection, so it runs on a second one, where it counts only
 * that connection's writes. So the batch's receipt is written once more there: that proves that this server ran the
 * batch, and whoever has the later write has the earlier ones. All batches that are waiting share one WAIT.
 */
export class Replicas {
  readonly #lanes = new Map<Redis, Lane>()
  readonly #paused = new Set<Request>()
  readonly #connection: Connection
  readonly #clock: Clock
  readonly #needed: number
  readonly #storeTimeout: number
  #closed = false

  constructor (connection: Connection, clock: Clock, needed: number, storeTimeout: number) {
    this.#connection = connection
    this.#clock = clock
    this.#needed = needed
    this.#storeTimeout = storeTimeout
  }

  /** False if too few have it by `deadline`, or if a failover has lost it. Never rejects. */
  confirm (receipt: string, number: string, deadline: number): Promise<boolean> {
    return new Promise((resolve) => this.#route({ receipt, number, deadline, resolve }))
  }

  close (): void {
    this.#closed = true
    for (const request of this.#paused) request.resolve(false)
    for (const { client } of this.#lanes.values()) destroy(client)
  }

  #route (request: Request): void {
    if (this.#closed || now() >= request.deadline) return request.resolve(false)
    const primary = this.#connection.primaryOf(request.receipt)
    if (primary === undefined) return this.#retry(request)
    let lane = this.#lanes.get(primary)
    if (lane === undefined) {
      lane = { client: this.#connection.beside(primary, this.#storeTimeout + ROUND_MS), requests: [], running: false }
      this.#lanes.set(primary, lane)
    }
    lane.requests.push(request)
    if (!lane.running) void this.#run(primary, lane)
  }

  #retry (request: Request): void {
    if (this.#closed) return request.resolve(false)
    this.#paused.add(request)
    this.#clock.alarm(() => {
      this.#paused.delete(request)
      this.#route(request)
    }).set(now() + RETRY_MS)
  }

  async #run (primary: Redis, lane: Lane): Promise<void> {
    const { client, requests } = lane
    let round: Request[] = []
    lane.running = true
    try {
      if (client.status === 'wait') await client.connect()
      while ((round = requests.splice(0)).length > 0) await this.#confirmRound(client, round)
    } catch {
      destroy(client)
      this.#lanes.delete(primary)
      for (const request of [...round, ...requests]) this.#retry(request)
    }
    lane.running = false
  }

  async #confirmRound (client: Redis, round: Request[]): Promise<void> {
    const touches = round.map(({ receipt, number }) => client.eval(TOUCH, 1, receipt, number, 2 * this.#storeTimeout))
    const [count, ...found] = await Promise.all([client.wait(this.#needed, ROUND_MS), ...touches])
    round.forEach((request, index) => {
      if (found[index] === 1 && count < this.#needed) this.#route(request)
      else request.resolve(found[index] === 1)
    })
  }
}

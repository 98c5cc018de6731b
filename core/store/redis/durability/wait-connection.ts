import type { Redis } from 'ioredis'
import { now } from '../../../runtime/time.js'
import { within } from '../../../runtime/time-limit.js'
import type { Receipt } from '../batches/receipts.js'
import { connectSideClient, createSideClient, destroy } from '../connection/clients.js'
import lua from '../lua.generated.js'

export const TOUCH = lua.touch.join('\n')
const WRITE = lua.write.join('\n')

/** The replicas get at least this long, even if this process has stood still for all of a batch's time. */
const LEAST_WAIT_MS = 50
/** How much longer than its WAIT a round may take before the connection counts as dead. */
const SLACK_MS = 1000

/**
 * - `confirmed`: enough replicas have the batch.
 * - `lost`: the server does not have the batch, as after a failover.
 * - `behind`: the replicas did not answer in time.
 */
export type Verdict = 'confirmed' | 'lost' | 'behind'

interface Request {
  /** Makes the write that the replicas must reach. It gives false if there is nothing to confirm. */
  write: () => Promise<boolean>
  until: number
  resolve: (verdict: Verdict) => void
  reject: (error: unknown) => void
}

/**
 * A second connection to one primary, on which WAIT may block. WAIT counts only the writes of its own connection, so
 * each round writes first: whoever has the later write has the earlier ones. All requests that have gathered share a
 * round. A round has one WAIT for all its time, since a further one would aim at the writes that have come since.
 */
export class WaitConnection {
  readonly #client: Redis
  readonly #needed: number
  readonly #connectTimeout: number
  readonly #requests: Request[] = []
  #running = false
  #closed = false

  constructor (primary: Redis, needed: number, connectTimeout: number) {
    this.#client = createSideClient(primary).on('end', () => { this.#closed = true })
    this.#needed = needed
    this.#connectTimeout = connectTimeout
  }

  /** The connection closes at its first error, and rejects all that it has been asked. */
  get closed (): boolean {
    return this.#closed
  }

  /** Writes to the batch's receipt, which also proves that this server ran the batch. */
  confirm ({ key, number }: Receipt, receiptLife: number, until: number): Promise<Verdict> {
    return this.#ask(async () => await this.#client.eval(TOUCH, 1, key, number, receiptLife) === 1, until)
  }

  /** Finds out whether the replicas get a new write in time. */
  probe (key: string, until: number): Promise<Verdict> {
    return this.#ask(() => this.#client.eval(WRITE, 1, key).then(() => true), until)
  }

  close (): void {
    this.#closed = true
    destroy(this.#client)
  }

  #ask (write: Request['write'], until: number): Promise<Verdict> {
    return new Promise((resolve, reject) => {
      this.#requests.push({ write, until, resolve, reject })
      if (!this.#running) void this.#run()
    })
  }

  async #run (): Promise<void> {
    let round: Request[] = []
    this.#running = true
    try {
      if (this.#client.status === 'wait') await within(this.#connectTimeout, connectSideClient(this.#client))
      while ((round = this.#requests.splice(0)).length > 0) {
        const until = round.reduce((first, request) => Math.min(first, request.until), Infinity)
        const ms = Math.ceil(Math.max(until - now(), LEAST_WAIT_MS))
        await within(ms + SLACK_MS, this.#playRound(round, ms))
      }
    } catch (error) {
      this.close()
      for (const request of [...round, ...this.#requests.splice(0)]) request.reject(error)
    }
    this.#running = false
  }

  async #playRound (round: Request[], ms: number): Promise<void> {
    // A write can fail by itself, as while its slot moves to another node.
    const writes = round.map(({ write, resolve, reject }) =>
      write().then((found) => found || resolve('lost'), reject))
    const [count] = await Promise.all([this.#client.wait(this.#needed, ms), ...writes])
    for (const { resolve } of round) resolve(count >= this.#needed ? 'confirmed' : 'behind')
  }
}

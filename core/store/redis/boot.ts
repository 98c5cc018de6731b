import { setTimeout as sleep } from 'node:timers/promises'
import { InvalidOption, StoreUnavailable } from '../../common/errors.js'
import { ignore, unlessAborted } from '../../common/promises.js'
import { TimeLimit } from '../../runtime/time-limit.js'
import { inspectServers, tryScripts, tryWait } from './connection/abilities.js'
import { isCluster } from './connection/clients.js'
import { causeOf, differsInTls, isLoading, isPermanent, Unusable } from './connection/obstacles.js'
import type { ServerInfo } from './durability/primaries.js'
import type { EngineSettings, RedisEngine } from './engine.js'
import { pingAll } from './ping.js'

const RETRY_MS = 50
const DIAGNOSE_EVERY_MS = 100

/** Some servers take both TLS and plain connections on one port, so one slow handshake proves nothing. */
const TLS_TRIES = 3

export interface BootSettings extends EngineSettings {
  closeTimeout: number
  /** The longest that whoever starts the instance can wait for it. */
  bootLimit: number
}

/**
 * The start of work with one Redis. It has the store's time-out, or two seconds for a cold start, but no more than
 * `bootLimit`. Within that it waits for whatever waiting can mend. Call `end` when it is over.
 */
export class Boot {
  /** Aborts when the time is up. */
  readonly signal: AbortSignal
  readonly #redis: RedisEngine
  readonly #limit: TimeLimit
  /** What has kept the current step from succeeding, if that is known. */
  #obstacle: unknown

  constructor (redis: RedisEngine, { storeTimeout, bootLimit }: BootSettings) {
    this.#redis = redis
    this.#limit = new TimeLimit(Math.min(Math.max(storeTimeout, 2000), bootLimit))
    this.signal = this.#limit.signal
  }

  /** Whether Redis is known to be unusable for now, and not merely slow. */
  get blocked (): boolean {
    return this.#obstacle !== undefined
  }

  /** Connects, checks the servers, and finds out how scripts must be sent. It gives what the primaries say. */
  async open (): Promise<ServerInfo[]> {
    const redis = this.#redis
    const { connection, replicas } = redis
    this.#diagnose().catch(ignore)
    const [infos] = await this.step(async () => {
      if (connection.client.status !== 'ready') {
        await connection.connect(this.signal)
        this.#obstacle = undefined
      }
      return Promise.all([inspectServers(redis), tryScripts(redis)])
    })
    await this.step(async () => {
      const [refusal] = await Promise.all([replicas.strict ? tryWait(connection) : undefined, pingAll(redis)])
      if (refusal !== undefined) throw new Unusable(replicas.describeWaitRefusal(refusal))
    })
    return infos
  }

  /** Repeats `work` until it succeeds. It rejects with the address and the cause if that will not happen in time. */
  async step<T> (work: () => Promise<T>): Promise<T> {
    const { signal } = this
    while (!signal.aborted) {
      try {
        const result = await unlessAborted(work(), signal)
        this.#obstacle = undefined
        return result
      } catch (error) {
        if (error === signal.reason) break
        if (isPermanent(error)) throw this.#failure(error)
        this.#obstacle = error
        await sleep(RETRY_MS)
      }
    }
    throw this.#failure(isPermanent(signal.reason) ? signal.reason : this.#obstacle ?? signal.reason)
  }

  /** A step that is still running fails with what has kept it waiting. */
  end (): void {
    this.#limit.end(new Error('the boot has ended'))
  }

  /** Looks for the obstacles of which ioredis reports nothing, for as long as the boot lasts. */
  async #diagnose (): Promise<void> {
    const { signal } = this
    for (let mismatches = 0; ;) {
      await sleep(DIAGNOSE_EVERY_MS, undefined, { signal })
      const { client } = this.#redis.connection
      if (isCluster(client)) return
      if (await isLoading(client)) this.#obstacle = new Error('LOADING Redis is still loading its data')
      if (await differsInTls(client, signal) && ++mismatches === TLS_TRIES) {
        return this.#limit.end(new Unusable(client.options.tls
          ? 'it does not speak TLS. Use a redis:// URL, without the option "tls".'
          : 'it speaks only TLS. Use a rediss:// URL, or the option "tls".'))
      }
    }
  }

  #failure (error: unknown): Error {
    if (error instanceof InvalidOption) return error
    const cause = causeOf(error)
    return new StoreUnavailable(`Cannot use Redis (${this.#redis.connection.address}): ${cause.message}`, { cause })
  }
}

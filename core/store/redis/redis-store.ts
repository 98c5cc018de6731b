import type { Logger } from '../../common/logger.js'
import { ignore, unlessAborted } from '../../common/promises.js'
import { now } from '../../runtime/time.js'
import { within } from '../../runtime/time-limit.js'
import { type Instance, type InstanceSettings, Store } from '../store.js'
import { Boot, type BootSettings } from './boot.js'
import { chooseChannels, tryWait } from './connection/abilities.js'
import { Connection } from './connection/connection.js'
import type { RedisSource } from './connection/source.js'
import { RedisEngine } from './engine.js'
import { Instances } from './instances.js'
import { Subscriber } from './messages/subscriber.js'
import { pingAll, resyncAfterLostReplies, watchServers } from './ping.js'

const NO_WRITES = 'Redis does not answer, or takes no writes.'
const FULL = 'Redis is full: it has reached its maxmemory, so new locks, claims, windows and turns are refused.'

const BOOT_AGAIN_MS = 500

type Settings = BootSettings & InstanceSettings

/** One instance's access to Redis. */
export class StoreOnRedis extends Store {
  readonly kind = 'redis'
  readonly redis: RedisEngine
  readonly #subscriber: Subscriber
  readonly #instances: Instances
  readonly #storeTimeout: number
  readonly #needsWait: boolean
  /** What the latest ping has shown to be wrong. */
  #writeProblem: string | undefined
  /** What a primary said to WAIT when it was last asked, if it refused. */
  #waitRefusal: string | undefined
  #readingSettings: Promise<unknown> | undefined
  #currentBoot: Boot | undefined

  /** Connects, or throws with the address and the cause and leaves nothing open. */
  static async connect (log: Logger, source: RedisSource, settings: Settings): Promise<StoreOnRedis> {
    const store = new StoreOnRedis(log, source, settings)
    try {
      await store.#boot(settings)
    } catch (error) {
      store.destroy()
      throw error
    }
    return store
  }

  /** Gives the store at once. It holds calls back, as in an outage, until a boot in the background has succeeded. */
  static connectLater (log: Logger, source: RedisSource, settings: Omit<Settings, 'bootLimit'>): StoreOnRedis {
    const all = { ...settings, bootLimit: Infinity }
    const store = new StoreOnRedis(log, source, all)
    store.redis.connection.holdBack(new Error('the first connection has not been made yet'))
    store.connecting = store.background.run(() => store.#bootUntilDone(all))
    return store
  }

  private constructor (log: Logger, source: RedisSource, settings: Settings) {
    super(log, settings)
    this.redis = new RedisEngine(new Connection(source), this, settings)
    this.#subscriber = new Subscriber(this, this.redis, settings.storeTimeout)
    this.#instances = new Instances(this.redis, this, this.identity)
    this.#storeTimeout = settings.storeTimeout
    this.#needsWait = settings.replicas !== 0
    this.closables.push({ close: () => this.#currentBoot?.end() }, this.#subscriber, this.redis)
  }

  get replicated (): boolean {
    const { replicas, keyspace } = this.redis
    return replicas.inUse && keyspace.tags.some((tag) => replicas.mustConfirm(tag))
  }

  get instanceCount (): number {
    return this.#instances.count
  }

  override beginClosing (): void {
    this.#instances.leave()
    super.beginClosing()
  }

  protected listInstances (): Promise<Instance[]> {
    return this.#instances.list()
  }

  /** A ping also looks again at everything that `problems` reports, since any of it can change while the app runs. */
  protected async ping (): Promise<void> {
    if (this.redis.connection.heldBackBy !== undefined) throw this.redis.connection.heldBackBy
    try {
      const [pongs] = await Promise.all([pingAll(this.redis), this.#subscriber.check(), this.#readSettings()])
      this.#writeProblem = pongs.some(({ full }) => full) ? FULL : undefined
    } catch (error) {
      this.#writeProblem = NO_WRITES
      throw error
    }
  }

  protected problems (): string[] {
    const { connection, dataLoss, eviction, replicas } = this.redis
    if (connection.heldBackBy !== undefined) return [`Redis is not in use yet: ${connection.heldBackBy.message}`]
    return [
      ...[this.#writeProblem, this.#subscriber.problem].filter((problem) => problem !== undefined),
      ...dataLoss.problems(),
      ...eviction.problems(),
      ...replicas.problems(this.#waitRefusal),
      ...this.redis.problems()
    ]
  }

  protected override callsInFlight (): Promise<unknown> {
    return this.redis.settled()
  }

  async #boot (settings: Settings): Promise<void> {
    const { redis } = this
    const boot = this.#currentBoot = new Boot(redis, settings)
    try {
      await boot.open()
      await boot.step(() => chooseChannels(redis, this.instance))
      redis.connection.holdBack(undefined)
      // Wake-ups only speed things up, so the boot goes on without them.
      await unlessAborted(this.#subscriber.start(), boot.signal).catch(() => this.#subscriber.reportIfDown())
      // The announcement comes after the subscription, so that this instance hears of all who come later.
      await unlessAborted(this.#instances.announce(), boot.signal).catch(ignore)
    } finally {
      boot.end()
    }
    resyncAfterLostReplies(redis, this.clock, this.wakeups)
    watchServers(redis, this.clock)
  }

  /** Each new cause of a failure is logged once. After closing, the promise never settles. */
  #bootUntilDone (settings: Settings): Promise<void> {
    const { connection } = this.redis
    return new Promise((resolve) => {
      const attempt = (): void => void this.#boot(settings).then(() => {
        this.connecting = undefined
        resolve()
      }, (err: Error) => {
        if (this.lifecycle.closing) return
        if (err.message !== connection.heldBackBy?.message) {
          this.log.error({ err }, 'fastify-coordination: cannot use Redis yet, and will keep trying')
        }
        connection.holdBack(err)
        this.clock.alarm(attempt).set(now() + BOOT_AGAIN_MS)
      })
      attempt()
    })
  }

  /** Checks that overlap share one reading, so that none pile up on a silent connection. Never rejects. */
  async #readSettings (): Promise<void> {
    const { connection, primaries } = this.redis
    if (connection.client.status !== 'ready') return
    this.#readingSettings ??= Promise.allSettled([
      ...primaries.all().map((primary) => primary.read()),
      this.#needsWait && tryWait(connection).then((refusal) => { this.#waitRefusal = refusal })
    ]).finally(() => { this.#readingSettings = undefined })
    await within(this.#storeTimeout, this.#readingSettings).catch(ignore)
  }
}

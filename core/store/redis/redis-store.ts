import type { Logger } from '../../common/logger.js'
import { ignore, unlessAborted } from '../../common/promises.js'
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

  /** Connects, or throws with the address and the cause and leaves nothing open. */
  static async connect (log: Logger, source: RedisSource, settings: Settings): Promise<StoreOnRedis> {
    const store = new StoreOnRedis(log, source, settings)
    const { redis } = store
    const boot = new Boot(redis, settings)
    try {
      await boot.open()
      await boot.step(() => chooseChannels(redis, store.instance))
      const announcing = store.#instances.announce()
      // Wake-ups only speed things up, so the boot goes on without them.
      await unlessAborted(store.#subscriber.start(), boot.signal).catch(() => store.#subscriber.reportIfDown())
      await unlessAborted(announcing, boot.signal).catch(ignore)
    } catch (error) {
      store.destroy()
      throw error
    } finally {
      boot.end()
    }
    resyncAfterLostReplies(redis, store.clock, store.wakeups)
    watchServers(redis, store.clock)
    return store
  }

  private constructor (log: Logger, source: RedisSource, settings: Settings) {
    super(log, settings)
    this.redis = new RedisEngine(new Connection(source), this, settings)
    this.#subscriber = new Subscriber(this, this.redis, settings.storeTimeout)
    this.#instances = new Instances(this.redis, this.clock, this.identity)
    this.#storeTimeout = settings.storeTimeout
    this.#needsWait = settings.replicas !== 0
    this.closables.push(this.#subscriber, this.redis)
  }

  get replicated (): boolean {
    const { replicas, keyspace } = this.redis
    return replicas.inUse && keyspace.tags.some((tag) => replicas.mustConfirm(tag))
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
    try {
      const [pongs] = await Promise.all([pingAll(this.redis), this.#subscriber.check(), this.#readSettings()])
      this.#writeProblem = pongs.some(({ full }) => full) ? FULL : undefined
    } catch (error) {
      this.#writeProblem = NO_WRITES
      throw error
    }
  }

  protected problems (): string[] {
    const { dataLoss, eviction, replicas } = this.redis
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

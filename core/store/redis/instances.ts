import { ignore } from '../../common/promises.js'
import type { Alarm } from '../../runtime/clock.js'
import type { Runtime } from '../../runtime/runtime.js'
import { now } from '../../runtime/time.js'
import type { Identity, Instance } from '../store.js'
import type { RedisEngine } from './engine.js'
import lua from './lua.generated.js'
import { type Argument, type Operation, Script } from './script.js'

const ANNOUNCE_EVERY_MS = 30_000
/** After an outage, an instance must not look silent for the rest of that time. */
const ANNOUNCE_AGAIN_MS = 1000
/** An instance stays listed for long enough to put a name to its holds when it has just died. */
const LISTED_FOR_MS = 120_000

/** Where every instance hears the number of instances when that changes. */
const COUNT = 'store:instances'

const script = new Script([lua.instances])
const announce = script.operation<number>('announce', { idempotent: true })
const leave = script.operation<number>('leave', { idempotent: true })
const list = script.operation<[now: number, ...string[]]>('list', { idempotent: true, priority: 'new' })

/** Keeps this instance in the list of those that use the store, and keeps up with the length of that list. */
export class Instances {
  count = 1
  readonly #redis: RedisEngine
  readonly #identity: Identity
  readonly #own: string
  readonly #next: Alarm

  constructor (redis: RedisEngine, { clock, wakeups }: Runtime, identity: Identity) {
    this.#redis = redis
    this.#identity = identity
    this.#own = JSON.stringify(identity)
    this.#next = clock.alarm(() => void this.announce())
    wakeups.listen(COUNT, (count) => this.#onCount(count))
    // Redis may have come back without the list.
    redis.connection.onReady(() => this.#next.at !== Infinity && this.#next.set(now()))
  }

  /** Puts this instance on the list, and plans the next announcement. Never rejects. */
  announce (): Promise<unknown> {
    this.#next.set(now() + ANNOUNCE_EVERY_MS)
    return this.#call(announce, [this.#own, LISTED_FOR_MS]).then((count) => this.#onCount(count), () => {
      if (this.#next.at !== Infinity) this.#next.set(now() + ANNOUNCE_AGAIN_MS)
    })
  }

  /** Closing does not wait for this. If it is lost, the instance drops out by itself. */
  leave (): void {
    if (this.#next.at === Infinity) return
    this.#next.clear()
    this.#call(leave, [this.#own, LISTED_FOR_MS]).catch(ignore)
  }

  /** The store has just heard from this instance, whenever that last announced itself. */
  async list (): Promise<Instance[]> {
    const [time, ...flat] = await this.#call(list, [LISTED_FOR_MS])
    const others = flat.flatMap((text, i) => {
      return i % 2 === 0 && text !== this.#own ? [{ ...JSON.parse(text), seenAt: Number(flat[i + 1]) }] : []
    })
    return [...others, { ...this.#identity, seenAt: time }]
  }

  #onCount (count: unknown): void {
    if (typeof count === 'number') this.count = Math.max(1, count)
  }

  #call<Reply> (operation: Operation<Reply>, args: Argument[]): Promise<Reply> {
    const tag = this.#redis.keyspace.tagOf('')
    return this.#redis.call(operation, tag, [`${tag.prefix}instances`], args)
  }
}

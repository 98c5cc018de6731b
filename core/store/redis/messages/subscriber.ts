import type { Redis } from 'ioredis'
import { deferred, ignore } from '../../../common/promises.js'
import { backOff } from '../../../runtime/back-off.js'
import type { Alarm } from '../../../runtime/clock.js'
import type { Runtime } from '../../../runtime/runtime.js'
import { now } from '../../../runtime/time.js'
import { TimeLimit, within } from '../../../runtime/time-limit.js'
import { connectSideClient, createSideClient, destroy } from '../connection/clients.js'
import { causeOf, isPermanent } from '../connection/obstacles.js'
import type { RedisEngine } from '../engine.js'
import type { Tag } from '../keyspace.js'
import { pingAll, refusalIn, tagsToPing } from '../ping.js'

const ECHO = 'store:echo'
const CHECK_EVERY_MS = 15_000
const LEAST_TIMEOUT_MS = 1000
const FIRST_PAUSE_MS = 20
const LONGEST_PAUSE_MS = 500
/** How often waiters ask the store while wake-ups do not arrive. Each waiter adds a millisecond. */
const POLL_MS = 250

/** One connection that is, or is about to be, subscribed. */
interface Subscription {
  readonly client: Redis
  subscribed: boolean
  /** The calls that send the echoes, until they have been answered. */
  sending?: Promise<void> | undefined
  /** The prefixes of the tags from which the latest check still expects an echo. */
  awaited: Set<unknown>
  /** Runs from when Redis has published those echoes. */
  echoLimit?: TimeLimit | undefined
  /** Whether any message has come since `echoLimit` began. */
  heard: boolean
}

/**
 * Keeps one connection subscribed to this instance's channels and to everyone's, and checks with an echo that messages
 * arrive. ioredis does not tell when it has resubscribed, so each attempt gets a new connection. After a gap all
 * waiters ask the store again.
 */
export class Subscriber {
  readonly #runtime: Runtime
  readonly #redis: RedisEngine
  readonly #timeout: number
  readonly #nextOpen: Alarm
  readonly #nextCheck: Alarm
  readonly #nextPoll: Alarm
  readonly #firstVerdict = deferred()
  #current: Subscription | undefined
  /** Why there is no subscription. */
  #whyDown = 'Redis has not confirmed the subscription yet'
  /** Why messages do not arrive, if the cause is more than a broken connection. Only an echo clears this. */
  #fault: string | undefined
  #hasWorked = false
  /** The connections that were given up since the last echo. */
  #failures = 0
  #closed = false

  constructor (runtime: Runtime, redis: RedisEngine, storeTimeout: number) {
    this.#runtime = runtime
    this.#redis = redis
    this.#timeout = Math.max(storeTimeout, LEAST_TIMEOUT_MS)
    this.#nextOpen = runtime.clock.alarm(() => void this.#open())
    this.#nextCheck = runtime.clock.alarm(() => void this.check())
    this.#nextPoll = runtime.clock.alarm(() => this.#poll())
  }

  /** A sentence for `health()`, while wake-ups do not arrive. */
  get problem (): string | undefined {
    const cause = this.#fault ?? (this.#current?.subscribed === true ? undefined : this.#whyDown)
    return cause && `Wake-ups do not arrive (${cause}), so waiters have to poll, and learn of their grant late.`
  }

  /** Resolves once wake-ups are known to arrive, or known not to. It goes on trying until `close`. */
  start (): Promise<void> {
    // Whatever broke the main connection may have broken this one quietly.
    this.#redis.connection.onReady(() => void this.check())
    this.#redis.channels.onRename = () => this.#drop(this.#current, 'the client has selected another database')
    void this.#open()
    return this.#firstVerdict.promise
  }

  /** Stops waiting for a first verdict, and warns if there is still no subscription. */
  reportIfDown (): void {
    if (this.#current?.subscribed !== true) this.#report(this.#whyDown)
  }

  /** Looks again whether wake-ups arrive. Resolves once the echoes have been sent, and never rejects. */
  async check (): Promise<void> {
    const subscription = this.#current
    // The pause after a fault can be long, and whoever asks has a reason to hope that it is over.
    if (subscription === undefined && this.#fault !== undefined && !this.#closed) this.#nextOpen.set(now())
    if (subscription?.subscribed !== true) return
    subscription.sending ??= this.#sendEchoes(subscription).finally(() => { subscription.sending = undefined })
    await subscription.sending
  }

  close (): void {
    this.#closed = true
    this.#drop(this.#current, 'the store is closed')
  }

  async #open (): Promise<void> {
    const { connection, channels, keyspace: { tags } } = this.#redis
    // On a Cluster any primary hears every message, so the instances spread over them.
    const primary = connection.primaryOf((tags[Math.floor(Math.random() * tags.length)] as Tag).prefix)
    if (primary === undefined) return this.#drop(undefined, 'the Cluster has no known primary')
    const client = createSideClient(primary)
    const subscription: Subscription = this.#current = { client, subscribed: false, awaited: new Set(), heard: false }
    client.on('message', (channel: string, text: string) => this.#deliver(subscription, channel, text))
    try {
      await within(this.#timeout, connectSideClient(client))
      client.on('end', () => this.#drop(subscription, 'their connection was closed'))
      const groups = channels.of(this.#runtime.instance, tags)
      await within(this.#timeout, Promise.all(groups.map((group) => client.subscribe(...group))))
    } catch (error) {
      const { message } = causeOf(error)
      const refused = isPermanent(error) || message.startsWith('OOM')
      if (refused && !this.#closed) this.#report(`Redis refuses the subscription: ${message}`)
      return this.#drop(subscription, message)
    }
    subscription.subscribed = true
    // After a fault the waiters poll until an echo shows that it is over.
    if (this.#fault === undefined) this.#runtime.wakeups.resync()
    await this.check()
  }

  /** Sends this instance a message by each way that real ones take. */
  async #sendEchoes (subscription: Subscription): Promise<void> {
    subscription.awaited = new Set(tagsToPing(this.#redis).map(({ prefix }) => prefix))
    const pongs = await pingAll(this.#redis, { instance: this.#runtime.instance, topic: ECHO }).catch(ignore)
    if (subscription !== this.#current) return
    // A call that has failed says nothing about the subscription, so the question is soon asked again.
    this.#nextCheck.set(now() + (pongs === undefined ? LEAST_TIMEOUT_MS : CHECK_EVERY_MS))
    if (pongs === undefined) return
    const refusal = refusalIn(pongs)
    if (refusal !== undefined) this.#report(`Redis refuses PUBLISH: ${refusal}`)
    else if (subscription.awaited.size > 0) subscription.echoLimit ??= this.#awaitEchoes(subscription)
  }

  /** The wait starts once Redis has published the echoes, so that a call which was queued is not taken for lost. */
  #awaitEchoes (subscription: Subscription): TimeLimit {
    const limit = new TimeLimit(this.#hasWorked ? this.#timeout : LEAST_TIMEOUT_MS)
    subscription.heard = false
    limit.signal.addEventListener('abort', () => {
      if (subscription !== this.#current || subscription.echoLimit !== limit) return
      // An echo can be stuck behind other messages. While those come, the connection is alive.
      if (subscription.heard && this.#hasWorked) return void (subscription.echoLimit = this.#awaitEchoes(subscription))
      this.#report('a message that Redis published was lost')
      this.#drop(subscription, 'their connection was silent')
    })
    return limit
  }

  #deliver (subscription: Subscription, channel: string, text: string): void {
    const { wakeups, log } = this.#runtime
    try {
      const [topic, message] = JSON.parse(text) as [string, unknown]
      if (topic === ECHO) return this.#onEcho(subscription, message)
      subscription.heard = true
      if (this.#redis.channels.isForEveryone(channel)) wakeups.broadcast(topic, message)
      else wakeups.deliver(topic, message)
    } catch {
      log.warn({ channel }, 'fastify-coordination: ignored a message that is not one of its own')
    }
  }

  #onEcho (subscription: Subscription, tagPrefix: unknown): void {
    const { awaited, echoLimit } = subscription
    if (!awaited.delete(tagPrefix) || awaited.size > 0) return
    subscription.echoLimit = undefined
    echoLimit?.end()
    this.#hasWorked = true
    this.#failures = 0
    this.#firstVerdict.resolve()
    if (this.#fault === undefined) return
    this.#fault = undefined
    this.#runtime.wakeups.resync()
  }

  /** Warns once for each time that wake-ups stop arriving. */
  #report (fault: string): void {
    const isNew = this.#fault === undefined
    this.#fault = fault
    this.#firstVerdict.resolve()
    if (!isNew) return
    this.#runtime.log.warn(`fastify-coordination: ${String(this.problem)}`)
    this.#nextPoll.set(now() + POLL_MS)
  }

  #poll (): void {
    if (this.#fault === undefined || this.#closed) return
    const { wakeups, lifecycle } = this.#runtime
    this.#nextPoll.set(now() + POLL_MS + lifecycle.waits.size)
    wakeups.resync()
  }

  #drop (subscription: Subscription | undefined, why: string): void {
    if (subscription !== this.#current) return
    this.#current = undefined
    this.#whyDown = why
    subscription?.echoLimit?.end()
    if (subscription !== undefined) destroy(subscription.client)
    this.#nextCheck.clear()
    this.#nextOpen.set(this.#closed ? Infinity : now() + this.#pause())
  }

  /** The pause before the next try. It grows longer after a fault, which another try is unlikely to mend. */
  #pause (): number {
    const longest = this.#fault === undefined ? LONGEST_PAUSE_MS : CHECK_EVERY_MS
    return backOff(this.#failures++, FIRST_PAUSE_MS, longest)
  }
}

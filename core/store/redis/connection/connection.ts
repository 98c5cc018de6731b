import slotOf from 'cluster-key-slot'
import type { Cluster, Command, Redis } from 'ioredis'
import { ignore, nextPass, onAbort } from '../../../common/promises.js'
import { now } from '../../../runtime/time.js'
import { within } from '../../../runtime/time-limit.js'
import type { ScriptCall } from '../batches/script-call.js'
import { withoutSecrets } from '../errors.js'
import {
  addressOf, connectSideClient, createClient, createSideClient, databaseOf, destroy, isCluster
} from './clients.js'
import { isClient, type RedisSettings, type RedisSource } from './source.js'

/** How long a spare client may take to connect before the next may be tried. */
const SPARE_TIMEOUT_MS = 5000
/** A connection that is back sooner than this has only delayed its calls. */
const OUTAGE_MS = 1000

/**
 * The client through which the suite reaches Redis. It hides who opened the client, and whether it is a Cluster.
 *
 * A client that the app has given is never disconnected, since that would break the app's own commands. When its
 * connection is of no more use, a spare client to the same address takes its place for as long as that stays connected.
 */
export class Connection {
  /** Whether all the keys of a script must have one hash tag. That works everywhere, so it holds until disproved. */
  oneTagPerScript = true
  readonly isCluster: boolean
  /** Whether the suite opened the client, and so may reset and end it. */
  readonly owned: boolean
  readonly keyPrefix: string
  /** Why calls must wait although the client may be ready: Redis has yet to pass the checks of the boot. */
  heldBackBy: Error | undefined
  readonly #main: Redis | Cluster
  /** The commands that wait for a reply on the app's client, or on a spare one. */
  readonly #unanswered = new Set<Command>()
  readonly #readyListeners: (() => void)[] = []
  #spare: Redis | Cluster | undefined
  /** A spare client that is still connecting. */
  #candidate: Redis | undefined
  #lastError: Error | undefined
  #pastOutages = 0
  #downSince = Infinity
  #heldBackSince = Infinity
  #writesThisTick = 0
  #closed = false

  constructor (source: RedisSource) {
    const client = this.#main = isClient(source) ? source : createClient(source as string | RedisSettings)
    this.owned = client !== source
    this.isCluster = isCluster(client)
    this.keyPrefix = String(client.options.keyPrefix ?? '')
    if (this.owned) client.on('error', (error) => { this.#lastError = withoutSecrets(error) })
    client.on('close', this.#onMainChange).on('ready', this.#onMainChange)
  }

  /** The client that is in use now. */
  get client (): Redis | Cluster {
    return this.#spare ?? this.#main
  }

  /** The database that the client is in now, which `select` may have changed. */
  get database (): number {
    const client = this.#spare ?? this.#main
    return isCluster(client) ? 0 : databaseOf(client)
  }

  /** How often the connection has been down for more than a moment, including now. */
  get outages (): number {
    return this.#pastOutages + Number(this.isDownFor(OUTAGE_MS))
  }

  /** Whether the connection is down or holds calls back, and has done so for more than `ms`. */
  isDownFor (ms: number): boolean {
    const since = Math.min(this.#downSince, this.#heldBackSince)
    return since !== Infinity && now() - since > ms
  }

  /** Makes calls wait for this `reason`, or without one lets them go. */
  holdBack (reason: Error | undefined): void {
    this.heldBackBy = reason
    this.#heldBackSince = reason === undefined ? Infinity : Math.min(this.#heldBackSince, now())
  }

  /** Where Redis is, without credentials. */
  get address (): string {
    return addressOf(this.#main)
  }

  /** Why the client is not connected, as far as is known. */
  get whyNotReady (): Error {
    return this.#lastError ?? new Error(`the connection's status is "${this.client.status}"`)
  }

  /** Resolves once the client is ready, and rejects with its next error. */
  async connect (signal: AbortSignal): Promise<void> {
    const { client } = this
    if (client.status === 'end') throw this.#lastError ?? new Error('the client has been closed')
    if (client.status === 'ready') return
    let settle: (error?: unknown) => void = ignore
    let stopListening = ignore
    const onEnd = (): void => settle(new Error('the connection was closed'))
    await new Promise<void>((resolve, reject) => {
      settle = (error) => error === undefined ? resolve() : reject(error)
      client.once('ready', settle).once('error', settle).once('end', onEnd)
      stopListening = onAbort(signal, reject)
      if (client.status === 'wait') client.connect().catch(ignore)
    }).finally(() => {
      client.off('ready', settle).off('error', settle).off('end', onEnd)
      stopListening()
    })
  }

  /** Calls `listener` each time that the client has become ready. */
  onReady (listener: () => void): void {
    this.#readyListeners.push(listener)
  }

  /** Sends a script call, and gives its reply. */
  evaluate (call: ScriptCall): Promise<string> {
    this.#gatherWrites()
    return this.send(call, call.reply(String))
  }

  /**
   * Sends a command and gives its `reply`, learning from a refusal what the server has become. The client's own methods
   * would copy and convert every argument, and with auto-pipelining hold the command back for a pass of the event loop.
   */
  async send<Reply> (command: Command, reply: Promise<Reply>): Promise<Reply> {
    const { client } = this
    const { stream } = client as Partial<Redis>
    if (!this.owned) this.#unanswered.add(command)
    try {
      client.sendCommand(command)
      return await reply
    } catch (error) {
      const { message } = withoutSecrets(error)
      if (message.includes('CROSSSLOT')) this.oneTagPerScript = true
      const sameSocket = stream === (this.client as Partial<Redis>).stream
      // The primary has been demoted, and its address may lead to the new one by now.
      if (message.includes('READONLY') && sameSocket) this.reset({ demoted: true })
      throw error
    } finally {
      this.#unanswered.delete(command)
    }
  }

  /** The clients that are in use for the primaries. */
  primaries (): Redis[] {
    return isCluster(this.client) ? this.client.nodes('master') : [this.client]
  }

  /**
   * The client from which to make a side client for the primary that has `key`, if one is known. A single spare
   * client will not do, since the app may have replaced the password of its own.
   */
  primaryOf (key: string): Redis | undefined {
    const { client } = this
    if (!isCluster(client)) return this.#main as Redis
    const address = client.slots[slotOf(key)]?.[0]
    return client.nodes().find(({ options }) => `${options.host}:${options.port}` === address)
  }

  /** The client that a command for `key` would go through now, if one is known. */
  clientOf (key: string): Redis | undefined {
    return isCluster(this.client) ? this.primaryOf(key) : this.client
  }

  /** Stands for the socket that a command for `key` would be written to now. It is another after a reconnect. */
  socketOf (key: string): object {
    const primary: Partial<Redis> | undefined = this.clientOf(key)
    return primary?.stream ?? primary ?? this.client
  }

  /** Replaces a silent or demoted socket, failing what is unanswered on it. A Cluster looks up its nodes again. */
  reset ({ demoted = false } = {}): void {
    const client = this.#main
    if (this.#closed) return
    if (isCluster(client)) (this.client as Cluster).refreshSlotsCache()
    else if (this.owned) (client as Partial<Redis>).stream?.destroy()
    else if (this.#spare !== undefined) this.#dropSpare(this.#spare)
    else if (this.#candidate === undefined && client.status === 'ready') void this.#trySpare(client, demoted)
  }

  /**
   * Replaces the socket for `key` if it stays silent while a new connection to the same server is answered. That is
   * what becomes of an idle socket that a NAT or a load balancer has forgotten.
   */
  async replaceIfStale (key: string): Promise<void> {
    const [inUse, model] = [this.clientOf(key), this.primaryOf(key)]
    if (inUse?.status !== 'ready' || model === undefined || this.#candidate !== undefined || this.#closed) return
    const fresh = await this.#connectBeside(inUse, model, false)
    if (fresh === undefined) return
    const main = this.#main
    if (!this.owned && !isCluster(main)) return this.#useSpare(fresh)
    destroy(fresh)
    if (isCluster(main)) this.#useSpare(main.duplicate([], { lazyConnect: false }).on('error', ignore))
    else this.reset()
  }

  close (): void {
    const client = this.#main
    this.#closed = true
    client.off('close', this.#onMainChange).off('ready', this.#onMainChange)
    for (const spare of [this.#spare, this.#candidate]) if (spare !== undefined) destroy(spare)
    if (this.owned && !isCluster(client)) destroy(client)
  }

  async #trySpare (given: Redis, demoted: boolean): Promise<void> {
    const spare = await this.#connectBeside(given, given, demoted)
    if (spare !== undefined) this.#useSpare(spare)
  }

  /** Gives a new client like `model`, unless `inUse` has reconnected or broken its silence by the time it is ready. */
  async #connectBeside (inUse: Redis, model: Redis, demoted: boolean): Promise<Redis | undefined> {
    const { stream, stream: { bytesRead } } = inUse
    const fresh = this.#candidate = createSideClient(model)
    // The new client's status alone will not do, since a client whose SELECT has failed becomes ready in database 0.
    const connected = await within(SPARE_TIMEOUT_MS, connectSideClient(fresh)).then(() => true, () => false)
    // A server that was only slow answers both connections at once, and the new one may be read first.
    await nextPass()
    this.#candidate = undefined
    const stillUseless = !stream.destroyed && (demoted || stream.bytesRead === bytesRead)
    if (connected && fresh.status === 'ready' && stillUseless && !this.#closed) return fresh
    destroy(fresh)
    return undefined
  }

  #useSpare (spare: Redis | Cluster): void {
    const earlier = this.#spare
    this.#spare = spare
    if (earlier !== undefined) destroy(earlier)
    const onChange = (): void => void (spare === this.#spare && this.#onChange())
    spare.on('end', () => this.#dropSpare(spare)).on('ready', onChange).on('close', onChange)
    for (const command of this.#unanswered) command.reject(new Error('the connection was given up'))
    this.#onChange()
  }

  #dropSpare (spare: Redis | Cluster): void {
    if (spare !== this.#spare || this.#closed) return
    this.#spare = undefined
    destroy(spare)
    this.#onChange()
  }

  readonly #onMainChange = (): void => {
    if (this.#spare === undefined) this.#onChange()
  }

  #onChange (): void {
    if (this.client.status !== 'ready') return void (this.#downSince = Math.min(this.#downSince, now()))
    this.#lastError = undefined
    this.#pastOutages = this.outages
    this.#downSince = Infinity
    for (const listener of this.#readyListeners) listener()
  }

  /**
   * The first command of a pass of the event loop is written at once, so that Redis can start on it. The rest share one
   * write.
   */
  #gatherWrites (): void {
    const { client } = this
    if (isCluster(client)) return
    if (++this.#writesThisTick === 1) process.nextTick(() => { this.#writesThisTick = 0 })
    if (this.#writesThisTick !== 2) return
    const { stream } = client
    stream.cork()
    process.nextTick(() => stream.uncork())
  }
}

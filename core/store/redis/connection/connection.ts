import slotOf from 'cluster-key-slot'
import type { Cluster, Command, Redis } from 'ioredis'
import { ignore, onAbort } from '../../../common/promises.js'
import { now } from '../../../runtime/time.js'
import { within } from '../../../runtime/time-limit.js'
import type { ScriptCall } from '../batches/script-call.js'
import { withoutSecrets } from '../errors.js'
import { addressOf, connectSideClient, createClient, createSideClient, destroy, isCluster } from './clients.js'
import { isClient, type RedisSource } from './source.js'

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
  readonly database: number
  readonly #main: Redis | Cluster
  /** The commands that wait for a reply on the app's client. */
  readonly #unanswered = new Set<Command>()
  readonly #readyListeners: (() => void)[] = []
  #spare: Redis | undefined
  /** A spare client that is still connecting. */
  #candidate: Redis | undefined
  #lastError: Error | undefined
  #pastOutages = 0
  #downSince = Infinity
  #writesThisTick = 0
  #closed = false

  constructor (source: RedisSource) {
    const client = this.#main = isClient(source) ? source : createClient(source)
    this.owned = client !== source
    this.isCluster = isCluster(client)
    this.keyPrefix = String(client.options.keyPrefix ?? '')
    this.database = isCluster(client) ? 0 : client.options.db ?? 0
    if (this.owned) client.on('error', (error) => { this.#lastError = withoutSecrets(error) })
    client.on('close', this.#onMainChange).on('ready', this.#onMainChange)
  }

  /** The client that is in use now. */
  get client (): Redis | Cluster {
    return this.#spare ?? this.#main
  }

  /** How often the connection has been down for more than a moment, including now. */
  get outages (): number {
    return this.#pastOutages + Number(this.isDownFor(OUTAGE_MS))
  }

  /** Whether the connection is down, and has been for more than `ms`. */
  isDownFor (ms: number): boolean {
    return this.#downSince !== Infinity && now() - this.#downSince > ms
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
    if (!this.owned && client === this.#main) this.#unanswered.add(command)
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
   * The client from which to make a side client for the primary that has `key`, if one is known. It is never the spare
   * one, whose password the app may have replaced since.
   */
  primaryOf (key: string): Redis | undefined {
    const client = this.#main
    if (!isCluster(client)) return client
    const address = client.slots[slotOf(key)]?.[0]
    return client.nodes().find(({ options }) => `${options.host}:${options.port}` === address)
  }

  /** The client that a command for `key` would go through now, if one is known. */
  clientOf (key: string): Redis | undefined {
    return this.#spare ?? this.primaryOf(key)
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
    if (isCluster(client)) client.refreshSlotsCache()
    else if (this.owned) (client as Partial<Redis>).stream?.destroy()
    else if (this.#spare !== undefined) this.#dropSpare(this.#spare)
    else if (this.#candidate === undefined && client.status === 'ready') void this.#trySpare(client, demoted)
  }

  close (): void {
    const client = this.#main
    this.#closed = true
    client.off('close', this.#onMainChange).off('ready', this.#onMainChange)
    for (const spare of [this.#spare, this.#candidate]) if (spare !== undefined) destroy(spare)
    if (this.owned && !isCluster(client)) destroy(client)
  }

  /** If the app's client has reconnected or broken its silence by the time that the spare is ready, it is kept. */
  async #trySpare (given: Redis, demoted: boolean): Promise<void> {
    const { stream, stream: { bytesRead } } = given
    const spare = this.#candidate = createSideClient(given)
    // The spare client's status alone will not do, since a client whose SELECT has failed becomes ready in database 0.
    const connected = await within(SPARE_TIMEOUT_MS, connectSideClient(spare)).then(() => true, () => false)
    this.#candidate = undefined
    const stillUseless = !stream.destroyed && (demoted || stream.bytesRead === bytesRead)
    if (!connected || spare.status !== 'ready' || !stillUseless || this.#closed) return destroy(spare)

    this.#spare = spare.on('end', () => this.#dropSpare(spare))
    for (const command of this.#unanswered) command.reject(new Error('the connection was given up'))
    this.#onChange()
  }

  #dropSpare (spare: Redis): void {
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

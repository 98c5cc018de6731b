import slotOf from 'cluster-key-slot'
import { type Cluster, Redis, type RedisOptions } from 'ioredis'
import { LONGEST_TIMER } from '../../common/durations.js'
import { InvalidOption } from '../../common/errors.js'
import { ignore } from '../../common/promises.js'
import { type Check, isRecord, refuse } from '../../common/options.js'
import { now } from '../../runtime/time.js'
import type { ScriptCall } from './script-call.js'

/** A URL, ioredis options, or a ready ioredis client. */
export type RedisSource = string | RedisOptions | Redis | Cluster

/** By shape, since the app may have another copy of ioredis. */
export function isClient (value: unknown): value is Redis | Cluster {
  return isRecord(value) && typeof value.duplicate === 'function' && typeof value.sendCommand === 'function'
}

function isCluster (client: Redis | Cluster): client is Cluster {
  return client.isCluster
}

/** A refused string is never repeated, since it may hold a password. */
export const redisSource: Check<RedisSource> = (value, name) => {
  if (isClient(value)) return value
  if (isRecord(value)) {
    if ('url' in value || 'client' in value || 'connect' in value) {
      throw new InvalidOption(`Option "${name}" takes ioredis options, or the URL or ioredis client itself, not an object around one or another library's client`)
    }
    return value
  }
  if (typeof value !== 'string') return refuse(name, 'a URL, ioredis options or an ioredis client', value)
  const url = value.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase())
  // ioredis takes any path that is not a number for database 0.
  if (/^rediss?:\/\/./.test(url) ? URL.canParse(url) && /^(\/\d*\/?)?$/.test(new URL(url).pathname) : /^(\/.+|[\w.-]+:\d+)$/.test(url)) return url
  throw new InvalidOption(`Option "${name}" must be a URL such as 'redis://localhost:6379/0', with a number for the database and any special characters of the password percent-encoded`)
}

/** A copy without the command and arguments that ioredis attaches, which can hold a password, a handle or a body. */
export function withoutSecrets (error: unknown): Error {
  if (!(error instanceof Error)) return new Error(String(error))
  const code = 'code' in error ? error.code : undefined
  const last = 'lastNodeError' in error && error.lastNodeError instanceof Error ? ` ${error.lastNodeError.message}` : ''
  // Redis quotes the arguments of a command that it does not know.
  const message = ((error.message || String(code)) + last).replace(/, with args beginning with.*/s, '')
  return Object.assign(new Error(message), code === undefined ? {} : { code })
}

/** Ends a client at once. `disconnect` alone leaves a socket and a timer behind when Redis is silent. */
export function destroy (client: Redis): void {
  const { stream } = client as Partial<Redis>
  if (client.status !== 'end') client.disconnect()
  stream?.destroy()
}

/** Without a limit, ioredis waits for a silent sentinel for ever and never asks the next. */
const SENTINEL_TIMEOUT_MS = 1000

/** A connection that is back sooner than this has only delayed its calls. */
const OUTAGE_MS = 1000

const OWN_DEFAULTS: RedisOptions = {
  retryStrategy: (attempt) => Math.min(attempt * 50, 500),
  reconnectOnError: (error) => error.message.includes('READONLY'),
  // Unanswered batches are sent again by the courier, which knows their deadlines.
  maxRetriesPerRequest: 0,
  failoverDetector: true,
  sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
  disconnectTimeout: 0
}

/** The client through which the suite reaches Redis, whoever opened it. */
export class Connection {
  readonly client: Redis | Cluster
  readonly isCluster: boolean
  readonly keyPrefix: string
  readonly database: number
  /** The same client, if the suite opened it and so may reset and end it. */
  readonly #own: Redis | undefined
  #lastError: Error | undefined
  #writes = 0
  #pastOutages = 0
  #downSince = Infinity

  constructor (source: RedisSource) {
    if (isClient(source)) {
      this.client = source
    } else {
      this.client = this.#own = typeof source === 'string'
        ? new Redis(source, { ...OWN_DEFAULTS, lazyConnect: true })
        : new Redis({ ...OWN_DEFAULTS, ...source, lazyConnect: true })
      this.#own.on('error', (error) => { this.#lastError = withoutSecrets(error) })
      this.#own.on('ready', () => { this.#lastError = undefined })
    }
    const { client } = this
    this.isCluster = isCluster(client)
    this.keyPrefix = String(client.options.keyPrefix ?? '')
    this.database = isCluster(client) ? 0 : client.options.db ?? 0
    client.on('close', this.#onDown).on('ready', this.#onUp)
  }

  /** How often the connection has been down for more than a moment, counting now. */
  get outages (): number {
    return this.#pastOutages + Number(now() - this.#downSince > OUTAGE_MS)
  }

  get owned (): boolean {
    return this.#own !== undefined
  }

  /** Where Redis is, without credentials. */
  get address (): string {
    const { client } = this
    if (isCluster(client)) {
      const { startupNodes = [] } = client as unknown as { startupNodes?: unknown[] }
      const nodes = startupNodes.map((node) => isRecord(node) ? `${String(node.host)}:${String(node.port)}` : String(node).replace(/^.*@/, ''))
      return `the Cluster at ${nodes.join(', ')}`
    }
    const { sentinels, name, path, host, port } = client.options
    if (sentinels) return `"${name}" through the sentinels ${sentinels.map((sentinel) => `${sentinel.host}:${sentinel.port}`).join(', ')}`
    return path ?? `${host}:${port}`
  }

  /** Why the client is not connected, as far as is known. */
  get trouble (): Error {
    return this.#lastError ?? new Error(`the connection's status is "${this.client.status}"`)
  }

  /** Starts connecting, if the client has not yet. */
  open (): void {
    if (this.client.status === 'wait') this.client.connect().catch(ignore)
  }

  /** Resolves once the client is ready, and rejects with its first error. */
  async connect (signal: AbortSignal): Promise<void> {
    const { client } = this
    if (client.status === 'end') throw new Error('the client has been closed')
    if (client.status === 'ready') return
    let settle: (error?: unknown) => void = ignore
    const onEnd = (): void => settle(new Error('the connection was closed'))
    const onAbort = (): void => settle(signal.reason)
    await new Promise<void>((resolve, reject) => {
      settle = (error) => error === undefined ? resolve() : reject(error)
      client.once('ready', settle).once('error', settle).once('end', onEnd)
      signal.addEventListener('abort', onAbort)
      this.open()
    }).finally(() => client.off('ready', settle).off('error', settle).off('end', onEnd))
  }

  /**
   * Sends a script call, and gives its reply. The client's own methods would copy and convert every argument, and with
   * auto-pipelining hold the call back for a turn.
   */
  evaluate (call: ScriptCall): Promise<string> {
    this.#gatherWrites()
    this.client.sendCommand(call)
    return call.reply()
  }

  /** The clients of the primaries. */
  primaries (): Redis[] {
    return isCluster(this.client) ? this.client.nodes('master') : [this.client]
  }

  /** The client of the primary that has `key`, if one is known. */
  primaryOf (key: string): Redis | undefined {
    const { client } = this
    if (!isCluster(client)) return client
    const address = client.slots[slotOf(key)]?.[0]
    return client.nodes().find(({ options }) => `${options.host}:${options.port}` === address)
  }

  /** A second connection to a primary's server, not opened yet. It has one socket for life, and never sends anything twice. */
  beside (primary: Redis, timeout: number): Redis {
    const commandTimeout = Math.min(timeout, LONGEST_TIMER)
    return primary.duplicate({
      lazyConnect: true,
      retryStrategy: null,
      sentinelRetryStrategy: () => null,
      sentinelCommandTimeout: primary.options.sentinelCommandTimeout ?? SENTINEL_TIMEOUT_MS,
      reconnectOnError: null,
      enableOfflineQueue: false,
      enableAutoPipelining: false,
      autoResubscribe: false,
      autoResendUnfulfilledCommands: false,
      stringNumbers: false,
      keyPrefix: '',
      socketTimeout: undefined,
      disconnectTimeout: 0,
      connectTimeout: commandTimeout,
      commandTimeout
    }).on('error', ignore)
  }

  /** The first command of a tick is written at once, so that Redis can start on it. Any others go in one write after it. */
  #gatherWrites (): void {
    const { client } = this
    if (isCluster(client)) return
    if (++this.#writes === 1) process.nextTick(() => { this.#writes = 0 })
    if (this.#writes !== 2) return
    const { stream } = client
    stream.cork()
    process.nextTick(() => stream.uncork())
  }

  /** Called when Redis has been silent for a whole time-out: the socket may be dead without anyone having said so. */
  distrust (): void {
    const { client } = this
    if (isCluster(client)) client.refreshSlotsCache()
    else (this.#own as Partial<Redis> | undefined)?.stream?.destroy()
  }

  close (): void {
    this.client.off('close', this.#onDown).off('ready', this.#onUp)
    if (this.#own !== undefined) destroy(this.#own)
  }

  readonly #onDown = (): void => {
    this.#downSince = Math.min(this.#downSince, now())
  }

  readonly #onUp = (): void => {
    this.#pastOutages = this.outages
    this.#downSince = Infinity
  }
}

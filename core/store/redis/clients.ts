import { type Cluster, Redis, type RedisOptions } from 'ioredis'
import { LONGEST_TIMER } from '../../common/durations.js'
import { isRecord } from '../../common/options.js'
import { ignore } from '../../common/promises.js'

// How the suite sets up, names and ends ioredis clients.

/** Without a limit, ioredis waits for a silent sentinel for ever and never asks the next. */
const SENTINEL_TIMEOUT_MS = 1000

const DEFAULTS: RedisOptions = {
  retryStrategy: (attempt) => Math.min(attempt * 50, 500),
  reconnectOnError: (error) => error.message.includes('READONLY'),
  // The batch sender resends what was not answered, since it knows the deadlines.
  maxRetriesPerRequest: 0,
  failoverDetector: true,
  sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
  disconnectTimeout: 0
}

/** A client that reconnects by itself. It is not connected yet. */
export function createClient (source: string | RedisOptions): Redis {
  return typeof source === 'string'
    ? new Redis(source, { ...DEFAULTS, lazyConnect: true })
    : new Redis({ ...DEFAULTS, ...source, lazyConnect: true })
}

/**
 * A second client of a primary's server, for commands that occupy a connection. It is not connected yet. It never
 * reconnects, and never sends anything twice.
 */
export function createSideClient (primary: Redis, timeout: number): Redis {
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

export function isCluster (client: Redis | Cluster): client is Cluster {
  return client.isCluster
}

/** Where the client's Redis is, without credentials. */
export function addressOf (client: Redis | Cluster): string {
  if (isCluster(client)) {
    const { startupNodes = [] } = client as unknown as { startupNodes?: unknown[] }
    return `the Cluster at ${startupNodes.map(addressOfNode).join(', ')}`
  }
  const { sentinels, name, path, host, port } = client.options
  if (sentinels) return `"${name}" through the sentinels ${sentinels.map(addressOfNode).join(', ')}`
  return path ?? `${host}:${port}`
}

function addressOfNode (node: unknown): string {
  return isRecord(node) ? `${String(node.host)}:${String(node.port)}` : String(node).replace(/^.*@/, '')
}

/** Ends a client at once. `disconnect` alone leaves a socket and a timer behind when Redis is silent. */
export function destroy (client: Redis): void {
  const { stream } = client as Partial<Redis>
  if (client.status !== 'end') client.disconnect()
  stream?.destroy()
}

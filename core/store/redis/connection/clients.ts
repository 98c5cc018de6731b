import { type Cluster, Redis, type RedisOptions } from 'ioredis'
import { isRecord } from '../../../common/options.js'
import { ignore } from '../../../common/promises.js'
import type { RedisSettings } from './source.js'

// How the suite sets up, names and ends ioredis clients.

/** Without a limit, ioredis waits for a silent sentinel for ever and never asks the next. */
const SENTINEL_TIMEOUT_MS = 1000

const DEFAULTS: RedisOptions = {
  retryStrategy: (attempt) => Math.min(attempt * 50, 500),
  // ioredis would otherwise sleep for as long as a server that is loading its data expects to take.
  maxLoadingRetryTime: 100,
  // The batch sender resends what was not answered, since it knows the deadlines.
  maxRetriesPerRequest: 0,
  failoverDetector: true,
  sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
  disconnectTimeout: 0
}

/** A client that reconnects by itself. It is not connected yet. */
export function createClient (source: string | RedisSettings): Redis {
  const { url, ...given } = typeof source === 'string' ? { url: source } : source
  const options = { ...DEFAULTS, ...given, lazyConnect: true }
  const client = url === undefined ? new Redis(options) : new Redis(url, options)
  // When its database cannot be selected, ioredis reports that and goes on in database 0.
  return client.on('error', (error) => {
    if ('command' in error && isRecord(error.command) && error.command.name === 'select') client.stream.destroy()
  })
}

/**
 * A second client of a primary's address. It is not connected yet. It never reconnects, never sends anything twice,
 * and leaves it to its user to limit the wait for an answer.
 */
export function createSideClient (primary: Redis): Redis {
  return primary.duplicate({
    db: databaseOf(primary),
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
    commandTimeout: undefined,
    disconnectTimeout: 0,
    maxLoadingRetryTime: DEFAULTS.maxLoadingRetryTime
  }).on('error', ignore)
}

/** Connects a side client. It rejects with the cause, where ioredis would only say that the connection is closed. */
export function connectSideClient (client: Redis): Promise<void> {
  return new Promise((resolve, reject) => {
    client.once('error', reject).connect().then(resolve, reject)
  })
}

/** The database that a client has asked for last. */
export function databaseOf (client: Redis): number {
  return client.condition?.select ?? client.options.db ?? 0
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
export function destroy (client: Redis | Cluster): void {
  if (isCluster(client)) {
    const nodes = client.nodes()
    client.disconnect()
    return nodes.forEach(destroy)
  }
  const { stream } = client as Partial<Redis>
  if (client.status !== 'end') client.disconnect()
  stream?.destroy()
}

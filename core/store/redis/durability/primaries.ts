import type { Redis } from 'ioredis'
import { ignore } from '../../../common/promises.js'
import { now } from '../../../runtime/time.js'
import type { Room } from '../../store.js'
import type { Connection } from '../connection/connection.js'
import { classify, withoutSecrets } from '../errors.js'
import type { Tag } from '../keyspace.js'

/** A primary that is in use is asked again once its last answer is this old. */
export const READ_EVERY_MS = 1000

/** What a server says of itself. A server that refuses to tell is taken to have no replica, and to evict nothing. */
export interface ServerInfo {
  /** This ID is the same under any of the server's names, and changes with a restart. */
  runId: string | undefined
  version: string | undefined
  /** The `maxmemory-policy`, if the server can evict keys under it. */
  evictionPolicy: string | undefined
  evictedKeys: number
  /** The server's memory, unless it evicts keys to make room, or does not tell. */
  room: Room | undefined
  /** The replicas that have finished their first copy, and so can confirm a write. */
  replicas: number
  /** Why the server does not tell, if it refuses to. */
  refusal: string | undefined
}

/** Is called with each answer of a primary. `before` is the last answer of the same server process, if there is one. */
export type InfoListener = (primary: Primary, info: ServerInfo, before: ServerInfo | undefined) => void

/** The server behind one client, as it last described itself. After a failover that can be another server. */
export class Primary {
  readonly #client: Redis
  readonly #listeners: readonly InfoListener[]
  #info: ServerInfo | undefined
  #socket: object | undefined
  #readAt = -Infinity
  #reading: Promise<ServerInfo> | undefined

  constructor (client: Redis, listeners: readonly InfoListener[]) {
    this.#client = client
    this.#listeners = listeners
  }

  get info (): ServerInfo | undefined {
    return this.#info
  }

  /** Stands for the connection over which `info` came. */
  get socket (): object | undefined {
    return this.#socket
  }

  /** Whether `info` came over the connection that is open now, and so describes the server that is answering. */
  get isKnown (): boolean {
    return this.#info !== undefined && this.#socket === this.#client.stream
  }

  get isConnected (): boolean {
    return this.#client.status === 'ready'
  }

  /** Readings that overlap are shared, so that none pile up on a silent connection. */
  read (): Promise<ServerInfo> {
    return this.#reading ??= readServerInfo(this.#client)
      .then((info) => this.#onInfo(info))
      .finally(() => { this.#reading = undefined })
  }

  /** Starts a reading if one is due. Its answer comes before that of any command that is written afterwards. */
  refresh (): void {
    if (this.#reading === undefined && (!this.isKnown || now() - this.#readAt >= READ_EVERY_MS)) {
      this.read().catch(ignore)
    }
  }

  #onInfo (info: ServerInfo): ServerInfo {
    const before = this.#info?.runId === info.runId ? this.#info : undefined
    this.#info = info
    this.#socket = this.#client.stream
    this.#readAt = now()
    for (const listener of this.#listeners) listener(this, info, before)
    return info
  }
}

/**
 * Keeps up with what the primaries say of their replicas and their eviction policy. The question travels in front of a
 * batch that is sent anyway, so no call waits a round trip for it, and an idle instance does not ask.
 */
export class Primaries {
  readonly #connection: Connection
  readonly #byClient = new WeakMap<Redis, Primary>()
  readonly #listeners: InfoListener[] = []

  constructor (connection: Connection) {
    this.#connection = connection
  }

  onInfo (listener: InfoListener): void {
    this.#listeners.push(listener)
  }

  /** The primary that has the keys of `tag`. A Cluster may know of none for a moment. */
  of (tag: Tag): Primary | undefined {
    const client = this.#connection.clientOf(tag.prefix)
    return client && this.#behind(client)
  }

  all (): Primary[] {
    return this.#connection.primaries().map((client) => this.#behind(client))
  }

  #behind (client: Redis): Primary {
    let primary = this.#byClient.get(client)
    if (primary === undefined) this.#byClient.set(client, primary = new Primary(client, this.#listeners))
    return primary
  }
}

/** Asks with INFO, since managed services refuse CONFIG. It rejects if the server may answer another time. */
export function readServerInfo (server: Redis): Promise<ServerInfo> {
  return server.info().then((report) => parse(report), (error: unknown) => {
    const failure = classify(error)
    if (failure === 'interrupted' || failure === 'temporary') throw error
    return parse('', withoutSecrets(error).message.trim())
  })
}

function parse (report: string, refusal?: string): ServerInfo {
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(report)?.[1]
  const policy = field('maxmemory_policy')
  // A service that hides its `maxmemory` still has one.
  const evictionPolicy = policy === 'noeviction' || field('maxmemory') === '0' ? undefined : policy
  const size = Number(field('maxmemory')) || Number(field('total_system_memory'))
  const free = size - Number(field('used_memory')) + Number(field('mem_not_counted_for_evict') ?? 0)
  return {
    runId: field('run_id'),
    version: field('redis_version'),
    evictionPolicy,
    room: evictionPolicy === undefined && size > 0 && !Number.isNaN(free) ? { size, free } : undefined,
    evictedKeys: Number(field('evicted_keys') ?? 0),
    replicas: report.match(/^slave\d+:.*\bstate=online\b/gm)?.length ?? 0,
    refusal
  }
}

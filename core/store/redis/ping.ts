import { ignore } from '../../common/promises.js'
import type { Clock } from '../../runtime/clock.js'
import { now } from '../../runtime/time.js'
import type { Wakeups } from '../../runtime/wakeups.js'
import type { Marker } from './durability/data-loss.js'
import type { RedisEngine } from './engine.js'
import type { Tag } from './keyspace.js'
import lua from './lua.generated.js'
import { Script } from './script.js'

/** The reply of lua/ping.lua. */
export interface Pong {
  /** Whether the server has reached its `maxmemory`. */
  full: boolean
  marker: Marker
  /** Why the server refused to publish the echo, if it did. */
  refusal?: string
}

/** Asks for a message to an instance, which says on `topic` which tag it has come from. */
export interface Echo {
  instance: string
  topic: string
}

const WATCH_EVERY_MS = 16_000
const WATCH_AFTER_RECONNECT_MS = 1000
const PROBE_AGAIN_MS = 250

const operation = new Script([lua.ping]).operation<Pong>('ping', { probe: true })

/** Runs a script that writes, and looks whether the server still has the data of `tag`. */
export async function ping (redis: RedisEngine, tag: Tag, echo?: Echo): Promise<Pong> {
  const { dataLoss } = redis
  const message = echo === undefined ? [] : [echo.instance, echo.topic, tag.prefix]
  const pong = await redis.call(operation, tag, [`${tag.prefix}marker`], [...dataLoss.argumentsFor(tag), ...message])
  dataLoss.onMarker(tag, pong.marker)
  return pong
}

/** Enough tags to reach every primary that holds keys of the suite. */
export function tagsToPing ({ connection, keyspace }: RedisEngine): readonly Tag[] {
  return connection.oneTagPerScript ? keyspace.tags : [keyspace.tagOf('')]
}

export function pingAll (redis: RedisEngine, echo?: Echo): Promise<Pong[]> {
  return Promise.all(tagsToPing(redis).map((tag) => ping(redis, tag, echo)))
}

/**
 * Pings the servers now and then, so that a loss of data or a policy that evicts is logged soon, even if nobody asks
 * for the health. It pings only when nothing else has, and the check of the wake-ups usually has.
 */
export function watchServers (redis: RedisEngine, clock: Clock): void {
  const { connection, dataLoss, eviction } = redis
  let since = now()
  const next = clock.alarm(() => {
    if (dataLoss.lookedAt <= since) pingAll(redis).catch(ignore)
    since = now()
    next.set(since + WATCH_EVERY_MS)
  }).set(since + WATCH_EVERY_MS)
  connection.onReady(() => {
    since = now()
    next.set(since + WATCH_AFTER_RECONNECT_MS)
  })
  eviction.watch()
}

/** Gives the reason for the first echo that was refused. */
export function refusalIn (pongs: Pong[]): string | undefined {
  return pongs.find(({ refusal }) => refusal !== undefined)?.refusal
}

/**
 * A reply carries the wake-ups of the instance that sent the batch. When one is lost for good, this has all waiters ask
 * the store, as soon as the batch's server answers again. Any sooner, their calls would fail and end their waits.
 * Its pings also find out when a silent server is back, should nobody else be asking.
 */
export function resyncAfterLostReplies (redis: RedisEngine, clock: Clock, wakeups: Wakeups): void {
  const probed = new Set<Tag>()

  function probe (tag: Tag): void {
    ping(redis, tag).then(() => {
      probed.delete(tag)
      wakeups.resync()
    }, () => clock.alarm(() => probe(tag)).set(now() + PROBE_AGAIN_MS))
  }

  redis.onContactLost((tag) => {
    if (probed.has(tag)) return
    probed.add(tag)
    probe(tag)
  })
}

import type { Clock } from '../../../runtime/clock.js'
import { now } from '../../../runtime/time.js'
import type { Wakeups } from '../../../runtime/wakeups.js'
import type { RedisEngine } from '../engine.js'
import type { Tag } from '../keyspace.js'
import { ping } from '../ping.js'

const RETRY_MS = 250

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
    }, () => clock.alarm(() => probe(tag)).set(now() + RETRY_MS))
  }

  redis.onContactLost((tag) => {
    if (probed.has(tag)) return
    probed.add(tag)
    probe(tag)
  })
}

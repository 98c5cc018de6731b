import type { Logger } from '../../../common/logger.js'
import { randomToken } from '../../../common/tokens.js'
import { now } from '../../../runtime/time.js'
import type { Tag } from '../keyspace.js'
import type { Argument } from '../script.js'

/** What lua/ping.lua says of a tag's marker. */
export interface Marker {
  id: string
  /** When an instance found that the marker before this one was gone, if that was in the last day. */
  lostAt?: number
}

/** The markers of several tags that are found missing within this time are logged as one loss. */
const ONE_LOSS_MS = 1000

function describeLoss (lostAt: number): string {
  return 'Redis has lost its data, as after a flush or a restart without persistence. That was noticed at '
    + `${new Date(lostAt).toISOString()}. Work that was kept before then can run again, quotas have started afresh, `
    + 'and locks and turns were forgotten.'
}

/**
 * Notices that Redis has lost the suite's keys. Each tag that is pinged has a marker with a random ID, which outlasts a
 * failover and a restart with persistence as the other keys do. An instance that has seen one ID and finds another
 * writes the loss into the new marker, where instances that start later find it too.
 */
export class DataLoss {
  /** When a marker was last read, on the scale of `now()`. */
  lookedAt = -Infinity
  readonly #log: Logger
  readonly #address: string
  readonly #markers = new Map<Tag, Marker>()
  #loggedLossAt = -Infinity

  constructor (log: Logger, address: string) {
    this.#log = log
    this.#address = address
  }

  /** The ID that the marker of `tag` should have, if one is known, and the ID for a new marker. */
  argumentsFor (tag: Tag): Argument[] {
    return [this.#markers.get(tag)?.id ?? false, randomToken()]
  }

  onMarker (tag: Tag, marker: Marker): void {
    const { id, lostAt } = marker
    const known = this.#markers.get(tag)
    this.#markers.set(tag, marker)
    this.lookedAt = now()
    if (known === undefined || known.id === id || lostAt === undefined) return
    if (Math.abs(lostAt - this.#loggedLossAt) < ONE_LOSS_MS) return
    this.#loggedLossAt = lostAt
    this.#log.error({ redis: this.#address }, `fastify-coordination: ${describeLoss(lostAt)}`)
  }

  /** Sentences for `health()`. */
  problems (): string[] {
    const times = [...this.#markers.values()].flatMap(({ lostAt }) => lostAt ?? [])
    return times.length === 0 ? [] : [describeLoss(Math.max(...times))]
  }
}

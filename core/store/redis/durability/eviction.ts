import { InvalidOption } from '../../../common/errors.js'
import { ignore } from '../../../common/promises.js'
import type { Alarm } from '../../../runtime/clock.js'
import type { Runtime } from '../../../runtime/runtime.js'
import { now } from '../../../runtime/time.js'
import { type Primaries, type Primary, READ_EVERY_MS, type ServerInfo } from './primaries.js'

const REPORT_FOR_MS = 24 * 3_600_000

const EVICTED = 'Redis has evicted keys in the last day. If some were the suite\'s, a payment can run twice, a quota '
  + 'can start afresh, and a lock can have two holders.'

function describePolicy (policy: string): string {
  return `Redis has maxmemory-policy ${policy}, so once it is full it drops keys without a word: a payment that was `
    + 'kept can run twice, a quota can start afresh, and a lock can have two holders. Set `maxmemory-policy '
    + 'noeviction` on it, or use a Redis that has that policy. To accept those losses, pass `allowEviction: true`.'
}

/**
 * Keeps the suite off a Redis that evicts. Such a policy stops the boot. One that turns up later is reported, and from
 * the first evicted key on, that server is treated as full, as it would be under `noeviction`.
 */
export class Eviction {
  readonly #primaries: Primaries
  readonly #runtime: Runtime
  readonly #allowed: boolean
  /** The primaries that have evicted keys under their present policy, although `allowEviction` is not set. */
  readonly #evicting = new WeakSet<Primary>()
  /**
   * This alarm has the primaries asked again while a policy evicts, so that the first call after a quiet time is
   * refused too.
   */
  readonly #nextLook: Alarm
  #evictedAt = -Infinity
  #watching = false

  constructor (primaries: Primaries, runtime: Runtime, allowed: boolean) {
    this.#primaries = primaries
    this.#runtime = runtime
    this.#allowed = allowed
    this.#nextLook = runtime.clock.alarm(() => {
      for (const primary of primaries.all()) if (this.#unsafePolicyOf(primary.info)) primary.read().catch(ignore)
    })
    primaries.onInfo((primary, info, before) => this.#onInfo(primary, info, before))
  }

  /** Stops the boot if one of the servers evicts. */
  assertSafe (servers: readonly ServerInfo[]): void {
    const policy = servers.map((info) => this.#unsafePolicyOf(info)).find(Boolean)
    if (policy !== undefined) throw new InvalidOption(describePolicy(policy))
  }

  /** From now on, a policy that evicts is logged. */
  watch (): void {
    this.#watching = true
  }

  /** Whether `primary` must store nothing new. It may have dropped the record that would stop a retry. */
  countsAsFull (primary: Primary): boolean {
    return this.#evicting.has(primary)
  }

  /** Sentences for `health()`. */
  problems (): string[] {
    const infos = this.#primaries.all().map(({ info }) => info)
    const policy = infos.map((info) => this.#unsafePolicyOf(info)).find(Boolean)
    const refusal = this.#allowed ? undefined : infos.find((info) => info?.refusal)?.refusal
    return [
      policy && describePolicy(policy),
      refusal && `Redis refuses INFO (${refusal}), so nobody can tell whether it evicts keys. Allow that command, or `
      + 'see to `maxmemory-policy noeviction` yourself and pass `allowEviction: true`.',
      now() - this.#evictedAt < REPORT_FOR_MS ? EVICTED : undefined
    ].filter((problem) => problem !== undefined)
  }

  #unsafePolicyOf (info: ServerInfo | undefined): string | undefined {
    return this.#allowed ? undefined : info?.evictionPolicy
  }

  #onInfo (primary: Primary, info: ServerInfo, before: ServerInfo | undefined): void {
    const policy = this.#unsafePolicyOf(info)
    const hasEvicted = before !== undefined && info.evictedKeys > before.evictedKeys
    if (hasEvicted) this.#evictedAt = now()
    if (policy === undefined || before === undefined) this.#evicting.delete(primary)
    if (policy === undefined || !this.#watching) return

    const { log } = this.#runtime
    this.#nextLook.set(now() + READ_EVERY_MS)
    if (before?.evictionPolicy === undefined) log.error(`fastify-coordination: ${describePolicy(policy)}`)
    if (!hasEvicted || this.#evicting.has(primary)) return
    this.#evicting.add(primary)
    log.error('fastify-coordination: Redis has begun to evict keys, so new locks, claims, windows and turns are '
      + 'refused until it has `maxmemory-policy noeviction`.')
  }
}

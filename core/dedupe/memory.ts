import type { ExpiringMap } from '../runtime/expiring-map.js'
import { INSTANCE_LENGTH } from '../runtime/runtime.js'
import { now, toEpoch } from '../runtime/time.js'
import type { Namespace } from '../store/memory/namespace.js'
import { scanKeys } from '../store/memory/scan.js'
import { bytesOf, ownCopy } from '../store/memory/strings.js'
import type { Page, Search } from '../store/pages.js'
import type { Room } from '../store/store.js'
import {
  type ClaimRequest, type ClaimResult, type DedupeBackend, type Expected, ONLY_IF_AWAITED, type Report, type Standing,
  topicOf
} from './backend.js'
import { OF_DEFAULT_ROUTE } from './fingerprints.js'
import { olderKeyOf } from './keys.js'
import { type Outcome, OutcomeKind } from './outcomes.js'

/** What the store has for one ID. It expires `keep` after `until`. */
interface Entry {
  token: string
  fingerprint: string
  /** When the claim lapses, or when it ended. */
  until: number
  keep: number
  /** The IDs of the instances that wait. */
  waiters: string[]
  outcome: Outcome | undefined
}

/** An outcome that is left for the waiters of a claim. */
interface Shared {
  outcome: Outcome
  at: number
}

const ENTRY_BYTES = 170
const SHARED_BYTES = 60

const weighEntry = ({ token, fingerprint, outcome }: Entry): number =>
  ENTRY_BYTES + bytesOf(token) + bytesOf(fingerprint) + bytesOf(outcome)
const weighShared = ({ outcome }: Shared): number => SHARED_BYTES + bytesOf(outcome)

function isAsExpected ({ token, until, outcome = OutcomeKind.timedOut }: Entry, expected: Expected): boolean {
  if (!expected.unknown && expected.token === undefined) return true
  if (expected.unknown && outcome !== OutcomeKind.timedOut) return false
  return until <= now() && token === (expected.token ?? token)
}

export class MemoryDedupe implements DedupeBackend {
  readonly #namespace: Namespace
  readonly #entries: ExpiringMap<Entry>
  /** The outcomes for waiters, by the token of their claim. */
  readonly #shared: ExpiringMap<Shared>

  constructor (namespace: Namespace) {
    this.#namespace = namespace
    this.#entries = namespace.table('dedupe', () => namespace.expiringMap(weighEntry))
    this.#shared = namespace.table('dedupe-outcome', () => namespace.expiringMap(weighShared))
  }

  async claim (key: string, request: ClaimRequest): Promise<ClaimResult> {
    const { token, fingerprint, ttl, keep, watch, awaitedToken, olderRecord } = request
    const shared = awaitedToken === undefined ? undefined : this.#shared.get(awaitedToken)
    if (shared !== undefined) return { state: 'shared', ...shared }

    const time = now()
    const older = olderRecord === undefined ? undefined : this.#olderEntry(key)
    if (older !== undefined && olderRecord === 'unclear') return { state: 'kept', fingerprint: '', outcome: undefined }
    const entry = older ?? this.#entries.get(key)
    if (entry === undefined) {
      this.#namespace.heapLimit.needRoom()
      this.#save(ownCopy(key), { token, fingerprint, until: time + ttl, keep, waiters: [], outcome: undefined })
      return { state: 'claimed' }
    }
    if (entry.outcome !== undefined || entry.until <= time) {
      return { state: 'kept', fingerprint: entry.fingerprint, outcome: entry.outcome }
    }
    const instance = token.slice(0, INSTANCE_LENGTH)
    if (watch && !entry.waiters.includes(instance)) entry.waiters.push(instance)
    return { state: 'running', token: entry.token, fingerprint: entry.fingerprint, lapsesAt: entry.until }
  }

  renew (key: string, token: string, ttl: number): boolean {
    const entry = this.#entries.get(key)
    if (entry?.token !== token || entry.until <= now()) return false
    entry.until = now() + ttl
    this.#save(key, entry)
    return true
  }

  async commit (key: string, token: string, keep: number): Promise<boolean> {
    const entry = this.#entries.get(key)
    if (entry?.token !== token || entry.until <= now()) return false
    entry.keep = keep
    this.#save(key, entry)
    return true
  }

  async report (key: string, token: string, { outcome, keep, ended, linger }: Report): Promise<boolean> {
    const entry = this.#entries.get(key)
    if (entry?.token !== token) return false
    if (typeof outcome === 'string') outcome = ownCopy(outcome)
    if (entry.waiters.length > 0) {
      if (outcome === ONLY_IF_AWAITED) return true
      const isShared = outcome !== OutcomeKind.timedOut || (keep === false ? entry.keep : keep) === 0
      if (outcome !== false && isShared) this.#shared.set(token, { outcome, at: now() }, now() + linger)
      for (const instance of entry.waiters) this.#namespace.wake(instance, topicOf(token), true)
    }

    if (keep !== false) entry.keep = keep
    if (ended) entry.until = now()
    if (entry.keep > 0 && typeof outcome === 'string') entry.outcome = outcome
    if (ended && entry.keep === 0) this.#entries.delete(key)
    else this.#save(key, entry)
    return false
  }

  async forget (key: string, expected: Expected): Promise<boolean> {
    const entry = this.#entries.get(key)
    if (entry === undefined || !isAsExpected(entry, expected)) return false
    if (entry.until <= now()) this.#entries.delete(key)
    else if (entry.outcome !== undefined) this.#save(key, { ...entry, keep: 0, outcome: undefined })
    else return false
    return true
  }

  async inspect (key: string): Promise<Standing | false> {
    const entry = this.#entries.get(key)
    if (entry === undefined) return false
    const { token, until, keep, outcome = '' } = entry
    const claimedUntil = toEpoch(Math.floor(until))
    const outcomeStart = outcome.slice(0, 5)
    return { token, claimed: until > now(), claimedUntil, expiresAt: claimedUntil + keep, outcomeStart }
  }

  list<Item> (search: Search<Item>): Promise<Page<Item>> {
    return scanKeys(this.#entries.keys(), search)
  }

  async resolve (key: string, expected: Expected, token: string, outcome: Outcome): Promise<boolean> {
    const entry = this.#entries.get(key)
    if (entry === undefined || !isAsExpected(entry, expected)) return false
    this.#save(key, { ...entry, token, until: now(), waiters: [], outcome: ownCopy(outcome) })
    return true
  }

  roomFor (): Room | undefined {
    return this.#namespace.heapLimit.room
  }

  /** Gives the ID's entry that names no tenant, unless the tenant has an entry of its own. */
  #olderEntry (key: string): Entry | undefined {
    const entry = this.#entries.get(olderKeyOf(key))
    if (entry === undefined || entry.fingerprint.startsWith(OF_DEFAULT_ROUTE)) return undefined
    return (this.#entries.get(key) ?? entry) === entry ? entry : undefined
  }

  #save (key: string, entry: Entry): void {
    this.#entries.set(key, entry, entry.until + entry.keep)
  }
}

import { hadNoEffect } from '../../common/errors.js'
import { ignore } from '../../common/promises.js'
import type { Alarm } from '../../runtime/clock.js'
import { ExpiringMap } from '../../runtime/expiring-map.js'
import { Job } from '../../runtime/job.js'
import type { Runtime } from '../../runtime/runtime.js'
import { now } from '../../runtime/time.js'
import type { LocalQuotas, QuotaBackend } from '../backend.js'
import type { Sightings } from './sightings.js'
import { Tab } from './tab.js'

/** The most keys that an instance decides on alone. They take about 70 MB. */
const MOST_KEYS = 50_000

/** Keys that were never seen in the store get only this many, so that a flood of new ones leaves room for the rest. */
const MOST_FOR_UNSEEN_KEYS = 40_000

/** How many tabs are sent to the store at a time. */
const SENT_TOGETHER = 200
const SEND_AGAIN_MS = 1000

/** The open tabs of an instance. It bounds their number, and sends the store what they owe. */
export class Tabs {
  readonly #runtime: Runtime
  readonly #shared: QuotaBackend
  readonly #local: LocalQuotas
  readonly #sightings: Sightings
  readonly #isSilent: (key: string) => boolean
  readonly #entries = new Map<string, { value: Tab, alarm: Alarm }>()
  readonly #open: ExpiringMap<Tab>
  readonly #sending: Job

  constructor (
    runtime: Runtime, shared: QuotaBackend, local: LocalQuotas, sightings: Sightings, isSilent: (key: string) => boolean
  ) {
    this.#runtime = runtime
    this.#shared = shared
    this.#local = local
    this.#sightings = sightings
    this.#isSilent = isSilent
    this.#open = new ExpiringMap(runtime.clock, this.#entries)
    this.#sending = new Job(runtime, () => this.#sendAll())
    runtime.lifecycle.onFinish(() => this.#sendAll())
  }

  get (key: string): Tab | undefined {
    return this.#entries.size === 0 ? undefined : this.#open.get(key)
  }

  /** Gives the key's tab, or a new one if there is room for it. Pass it to `keep` once it has been used. */
  open (key: string): Tab | undefined {
    const most = this.#sightings.has(key) ? MOST_KEYS : MOST_FOR_UNSEEN_KEYS
    return this.get(key) ?? (this.#entries.size < most ? new Tab(key, this.#local) : undefined)
  }

  /** Keeps a tab for as long as anything counts in it, and for `ms` at least. */
  keep (tab: Tab, ms: number): void {
    const { key } = tab
    this.#open.set(key, tab, Math.max(this.#open.expiryOf(key), this.#local.expiryOf(key), now() + ms))
  }

  /** Sends all that is owed to the servers that answer, in the background. */
  sendAll (): void {
    this.#sending.runBy(now())
  }

  /** Sends what a tab owes, and closes it if that was all. Gives whether the store took the call. Never rejects. */
  async send (tab: Tab): Promise<boolean> {
    const { key } = tab
    if (tab.sending) return true
    try {
      const sent = await tab.send((changes) => this.#shared.record(key, changes), hadNoEffect)
      for (const { limit, amount } of sent) if (amount > 0) this.#sightings.noteAdded(key, limit, amount)
    } catch (err) {
      this.#sending.runBy(now() + SEND_AGAIN_MS)
      const message = 'fastify-coordination: uses that were allowed under "fallback" may be missing in the store'
      if (!hadNoEffect(err)) this.#runtime.log.warn({ err, key }, message)
      return false
    }
    if (!tab.isSettled) {
      this.#sending.runBy(now() + SEND_AGAIN_MS)
    } else if (this.get(key) === tab) {
      this.#open.delete(key)
      this.#local.reset(key).catch(ignore)
    }
    return true
  }

  async #sendAll (): Promise<void> {
    const keys = [...this.#entries.keys()]
    for (let from = 0; from < keys.length; from += SENT_TOGETHER) {
      const tabs = keys.slice(from, from + SENT_TOGETHER)
        .flatMap((key) => this.#isSilent(key) ? [] : this.get(key) ?? [])
      const taken = await Promise.all(tabs.map((tab) => this.send(tab)))
      // A store that has refused them all would refuse the rest too.
      if (taken.length > 0 && !taken.includes(true)) return
    }
  }
}

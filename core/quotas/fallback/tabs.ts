import { hadNoEffect } from '../../common/errors.js'
import { ignore, unlessAborted } from '../../common/promises.js'
import type { Alarm } from '../../runtime/clock.js'
import { ExpiringMap } from '../../runtime/expiring-map.js'
import { Job } from '../../runtime/job.js'
import type { Runtime } from '../../runtime/runtime.js'
import { now } from '../../runtime/time.js'
import type { Change, Changed, LocalQuotas, QuotaBackend } from '../backend.js'
import type { Contact } from './contacts.js'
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
  readonly #contactOf: (key: string) => Contact
  readonly #entries = new Map<string, { value: Tab, alarm: Alarm }>()
  readonly #open: ExpiringMap<Tab>
  readonly #sending: Job

  constructor (
    runtime: Runtime, shared: QuotaBackend, local: LocalQuotas, sightings: Sightings,
    contactOf: (key: string) => Contact
  ) {
    this.#runtime = runtime
    this.#shared = shared
    this.#local = local
    this.#sightings = sightings
    this.#contactOf = contactOf
    this.#open = new ExpiringMap(runtime.clock, this.#entries)
    this.#sending = new Job(runtime, () => this.#sendAll())
    runtime.lifecycle.onFinish(() => this.#sendAll().then(() => this.#reportUnsent()))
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

  /** Has a block go to the store when that answers again. */
  oweBlock (key: string, endsAt: number): void {
    const tab = this.open(key)
    if (tab === undefined) return
    tab.unsentBlockEnd = Math.max(tab.unsentBlockEnd ?? endsAt, endsAt)
    this.keep(tab, endsAt - now())
    this.#contactOf(key).probeSoon()
    this.sendAll()
  }

  /** Sends all that is owed to the servers that answer, in the background. */
  sendAll (): void {
    this.#sending.runBy(now())
  }

  /** Sends what a tab owes, and closes it if that was all. Gives whether the store took the calls. Never rejects. */
  async send (tab: Tab): Promise<boolean> {
    if (tab.sending) return true
    const sending = Promise.all([tab.send((changes) => this.#record(tab.key, changes), hadNoEffect), this.#block(tab)])
    const wasTaken = await sending.then(() => true, () => false)
    if (!wasTaken || !tab.isSettled) this.#sending.runBy(now() + SEND_AGAIN_MS)
    else if (this.get(tab.key) === tab) this.close(tab.key)
    return wasTaken
  }

  /** Forgets the key's tab, with all that was counted in it. */
  close (key: string): void {
    this.#open.delete(key)
    this.#local.reset(key).catch(ignore)
  }

  async #record (key: string, changes: Change[]): Promise<Changed> {
    const recording = this.#shared.record(key, changes)
    const note = (): void => changes.forEach((change) => this.#sightings.noteChange(key, change))
    this.#contactOf(key).watch(recording)
    try {
      const changed = await recording
      note()
      return changed
    } catch (err) {
      if (hadNoEffect(err)) throw err
      // These uses have happened, whether the store has them or not. The key's next tab must start with them.
      note()
      this.#runtime.log.warn({ err, key }, 'fastify-coordination: uses under "fallback" may be missing in the store')
      throw err
    }
  }

  /** Unlike a use, a block can be sent again after any failure. */
  async #block (tab: Tab): Promise<void> {
    const { key, unsentBlockEnd: end } = tab
    if (end === undefined) return
    const blocking = this.#shared.block(key, { for: Math.max(0, Math.ceil(end - now())) })
    this.#contactOf(key).watch(blocking)
    await blocking
    if (tab.unsentBlockEnd === end) tab.unsentBlockEnd = undefined
  }

  #reportUnsent (): void {
    const keys = [...this.#entries.values()].filter(({ value }) => !value.isSettled).length
    const message = 'fastify-coordination: this instance closes before the store has its uses under "fallback"'
    if (keys > 0) this.#runtime.log.warn({ keys }, message)
  }

  /** It does not wait for a server that has gone silent, since closing waits for it. */
  async #sendAll (): Promise<void> {
    const keys = [...this.#entries.keys()]
    for (let from = 0; from < keys.length; from += SENT_TOGETHER) {
      const taken = await Promise.all(keys.slice(from, from + SENT_TOGETHER).flatMap((key) => {
        const [tab, { isSilent, onSilence }] = [this.get(key), this.#contactOf(key)]
        return tab === undefined || isSilent ? [] : unlessAborted(this.send(tab), onSilence).catch(() => false)
      }))
      // A store that has refused them all would refuse the rest too.
      if (taken.length > 0 && !taken.includes(true)) return
    }
  }
}

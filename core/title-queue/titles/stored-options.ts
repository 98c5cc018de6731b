import { ignore } from '../../common/promises.js'
import { now } from '../../runtime/time.js'
import type { Store } from '../../store/store.js'
import type { Declaration, QueueBackend, Role, StoredOption, TitleUpdate } from '../backend.js'
import type { QueueSettings } from '../options.js'
import { type KnownTitles, updateTitles } from './known-titles.js'

/** How often an instance that lacks a stored option asks whether those that have it are still running. */
const REVIEW_MS = 5000

const OPTIONS = ['units', 'cleanup', 'holderIdleTimeout', 'cooldown', 'history', 'maxHistory'] as const

/**
 * Keeps what is stored from the options from outliving the code.
 *
 * An instance that lacks an option may be newer code, but it may as well be a worker, a console or a script that never
 * had it. So it turns the option off only when it requests a turn, no running instance has the option, and the option
 * was stored by an instance of its own `Role`.
 */
export class StoredOptions {
  readonly #store: Store
  readonly #backend: QueueBackend
  readonly #titles: KnownTitles
  readonly #own: Pick<Declaration, 'instance' | 'role' | 'has'>
  #booted = false
  /** Whether the store has an option that this instance lacks, and may come to turn off. */
  #lacksSome = false
  #reviewAt = -Infinity
  #pending: Promise<void> | undefined

  constructor (store: Store, backend: QueueBackend, titles: KnownTitles, settings: QueueSettings, role: Role) {
    const has: StoredOption[] = OPTIONS.filter((option) => settings[option] !== undefined)
    if (settings.known !== undefined) has.push('titles')
    this.#store = store
    this.#backend = backend
    this.#titles = titles
    this.#own = { instance: store.instance, role, has }
  }

  /**
   * Tells the store which stored options this instance has. It is called at boot, and after each gap, in which the
   * store may have lost its data. Callers wait for the `first` call.
   */
  async declare (first: boolean): Promise<void> {
    if (this.#booted && this.#own.has.length === 0) return
    const declaring = Promise.all([this.#findUnclaimed(), this.#booted || this.#titles.retireOthers()])
    if (first) this.#holdCallersFor(declaring)
    await declaring
    this.#booted = true
  }

  /** Gives what a caller must wait for, if anything. An instance's first request is judged by its own options. */
  beforeCall (isRequest: boolean): Promise<void> | undefined {
    if (isRequest && this.#lacksSome && this.#pending === undefined && now() >= this.#reviewAt) {
      const first = this.#reviewAt === -Infinity
      this.#reviewAt = now() + REVIEW_MS
      // After a failure, a later request tries again.
      const review = this.#store.background.run(() => this.#dropUnclaimed()).catch(ignore)
      if (first) this.#holdCallersFor(review)
    }
    return this.#pending
  }

  #holdCallersFor (work: Promise<unknown>): void {
    const end = (): void => { this.#pending = undefined }
    this.#pending = work.then(end, end)
  }

  /** Gives the options that this instance lacks, and that no running instance has. */
  async #findUnclaimed (): Promise<StoredOption[]> {
    const { others = [], unclaimed = [] } = await this.#send({})
    if (others.length === 0) return unclaimed
    const running = new Set((await this.#store.instances()).map(({ id }) => id))
    const gone = others.filter((id) => !running.has(id))
    return gone.length === 0 ? unclaimed : (await this.#send({ gone })).unclaimed ?? []
  }

  /** The titles go first, so that a review which breaks off is still to be done. */
  async #dropUnclaimed (): Promise<void> {
    const drop = await this.#findUnclaimed()
    if (drop.length === 0) return
    if (drop.includes('units') || drop.includes('titles')) {
      const { titles = [] } = await this.#backend.list()
      await updateTitles(this.#backend, titles.flatMap(({ titleId, standing }): TitleUpdate[] => {
        if (drop.includes('titles') && (standing === 'retiring' || standing === 'retired')) return [[titleId, 'forget']]
        return drop.includes('units') ? [[titleId, 'unlist']] : []
      }))
    }
    await this.#send({ drop })
  }

  async #send (changes: Pick<Declaration, 'gone' | 'drop'>): ReturnType<QueueBackend['declare']> {
    const answer = await this.#backend.declare({ ...this.#own, ...changes })
    this.#lacksSome = answer.lacksSome === true
    return answer
  }
}

import { Changed, copyError, describe, InvalidOption } from '../common/errors.js'
import { assertFunction, isRecord, label, readOptions, refuse } from '../common/options.js'
import { Job } from '../runtime/job.js'
import { inSlices } from '../runtime/pacing.js'
import { now } from '../runtime/time.js'
import type {
  HistoryQuery, ListedTitle, Listing, Note, PauseTarget, QueuePause, Steering, UserTurn
} from './backend.js'
import type { Dispatcher } from './dispatcher.js'
import { Consumption } from './history/consumer.js'
import { noHistory, readHistory } from './history/history.js'
import { toId } from './input/ids.js'
import { IGNORED } from './input/members.js'
import { type Owner, ownerOf } from './input/who.js'
import { configurationChecks, historyChecks, lineChecks, pauseChecks, resumeChecks, versionChecks } from './options.js'
import { summaryOf } from './status.js'
import type { KnownTitles } from './titles/known-titles.js'
import { unitInTwoTitles } from './titles/units.js'
import type {
  Consumer, TitleList, TitleQueue, TitleSummary, TurnEndReason, TurnId, TurnReleaseResult, VersionOption
} from './types.js'

/** Calls `work` whenever this instance is the one that leads `key`, until it is stopped. */
export type Lead = (key: string, ttl: number, work: (signal: AbortSignal) => Promise<void>) => Consumer

export type TurnOfUser = Owner & Omit<UserTurn, 'who' | 'fence'> & { fence?: number }

const ANY_VERSION = { ifVersion: undefined }
const WHOLE_QUEUE = { ...ANY_VERSION, titleId: undefined, unit: undefined }

/** After a shared listing, the next waits this many times as long as it took, so that the store has time for others. */
const REST_FACTOR = 4
const LONGEST_REST_MS = 2000

/** The methods with which operators look at a queue and steer it. `TitleQueue` documents the public ones. */
export class Controls {
  readonly #dispatcher: Dispatcher
  readonly #titles: KnownTitles
  readonly #lead: Lead
  readonly #listing: Job<TitleList>

  constructor (dispatcher: Dispatcher, lead: Lead) {
    this.#dispatcher = dispatcher
    this.#titles = dispatcher.titles
    this.#lead = lead
    this.#listing = new Job(dispatcher.store, async () => {
      const began = now()
      const list = await this.list()
      this.#listing.restUntil(now() + Math.min((now() - began) * REST_FACTOR, LONGEST_REST_MS))
      return list
    })
  }

  async list (): Promise<TitleList> {
    return toTitleList(await this.#dispatcher.call((backend) => backend.list()), this.#titles)
  }

  async line (titleId: unknown, options: unknown): ReturnType<TitleQueue['line']> {
    const { offset, limit } = readOptions(options, lineChecks, { offset: 0, limit: 100 })
    const title = this.#titles.idOf(titleId)
    const places = await this.#dispatcher.call((backend) => backend.line(title, offset, limit)) ?? []
    if (places.length === 0) await this.#titles.assertKnown(title)
    return places.map(({ who, priority, requestedAt }, i) => {
      return { ...ownerOf(who), ...priority !== undefined && { priority }, position: offset + i + 1, requestedAt }
    })
  }

  /** `by` names the operator, here and in the next two methods. */
  async pause (options: unknown, by?: string): Promise<void> {
    const { reason, ...given } = readOptions(options, pauseChecks, { ...WHOLE_QUEUE, reason: '' })
    await this.#setPaused(this.#targetOf('pause', options, given), reason, steeringOf(given, by))
  }

  async resume (options: unknown, by?: string): Promise<void> {
    const given = readOptions(options, resumeChecks, WHOLE_QUEUE)
    await this.#setPaused(this.#targetOf('resume', options, given), false, steeringOf(given, by))
  }

  async configure (titleId: unknown, configuration: unknown, options: unknown, by?: string): Promise<void> {
    const title = this.#titles.idOf(titleId)
    const unset = { ...readOptions(options, versionChecks, ANY_VERSION), capacity: undefined, units: undefined }
    const { capacity, units, ...version } = readOptions(configuration ?? {}, configurationChecks, unset)
    if (configuration !== null && (capacity ?? units) === undefined) {
      throw new InvalidOption('configure() needs a "capacity" or "units", or null to go by the options again')
    }
    const refusal = await this.#dispatcher.call(async (backend) => {
      // Configuring an unknown title creates it, unless the option `titles` allows only its own.
      if (configuration !== null && this.#dispatcher.settings.titles === undefined) this.#titles.expect(title)
      else if (this.#titles.isInDoubt(title)) await this.#titles.assertKnown(title)
      await this.#dispatcher.units.store(title)
      return backend.configure(title, capacity, units, this.#titles.isNamed(title), steeringOf(version, by))
    })
    if (refusal === 'changed') throw changed({ titleId: title })
    if (refusal !== undefined) throw unitInTwoTitles(refusal, title)
  }

  /** Kicks the turn that was requested at that time, unless it has been granted since. */
  async kickWaiter (turn: TurnId, requestedAt: number): Promise<TurnReleaseResult> {
    const name = this.#dispatcher.nameOf(turn, IGNORED.end)
    const result = await this.#dispatcher.call((backend) => backend.release(name, { reason: 'kicked', requestedAt }))
    if (result === 'none') await this.#dispatcher.assertKnown(name)
    return result
  }

  async history (options: unknown): ReturnType<TitleQueue['history']> {
    const query = this.#historyQuery(options)
    const events = await this.#dispatcher.call((backend) => readHistory(backend, query))
    if (events.length === 0 && query.titleId !== undefined) await this.#assertHasHistory(query.titleId)
    return events
  }

  /** Gives the changes of pauses and settings that go with a page of `history`. A user has none. */
  async notes (options: unknown): Promise<Note[]> {
    const query = this.#historyQuery(options)
    const answer = query.userId === undefined ? await this.#dispatcher.call((backend) => backend.notes(query)) : {}
    if (answer === 'off') throw noHistory('history()')
    return answer.notes ?? []
  }

  consume (name: string, handler: Parameters<TitleQueue['consume']>[1]): Consumer {
    const { name: queue, store, settings: { history, ttl } } = this.#dispatcher
    if (!history) throw noHistory('consume()')
    label(name, 'name')
    assertFunction(handler)
    store.lifecycle.assertUsable()
    const key = JSON.stringify([queue, name])
    return this.#lead(key, ttl, (signal) => new Consumption(this.#dispatcher, name, handler, signal).run())
  }

  async consumers (): ReturnType<TitleQueue['consumers']> {
    const answer = await this.#dispatcher.call((backend) => backend.consumers())
    if (answer === 'off') throw noHistory('consumers()')
    return answer.consumers?.sort((a, b) => a.name < b.name ? -1 : 1) ?? []
  }

  /**
   * A listing costs more with every title, so the callers of this method share one. That listing begins after the call,
   * so nobody sees the queue as it was before their own action.
   */
  sharedList (): Promise<TitleList> {
    return this.#listing.run().catch((error: unknown) => Promise.reject(copyError(error)))
  }

  /** Gives one title as `list` would, without reading the others. Rejects for a title that is invalid or unknown. */
  async summary (given: unknown): Promise<TitleSummary> {
    const titleId = this.#titles.idOf(given)
    const answer = await this.#dispatcher.call((backend) => backend.summary(titleId))
    this.#titles.assertShown(answer.title)
    return summaryOf(answer.title, answer.now, this.#titles.isNamed(titleId))
  }

  /** Gives a page of a user's turns, in the order of their titles. */
  async turnsOf (given: unknown, offset: number): Promise<{ turns: TurnOfUser[], total: number }> {
    const userId = toId(given, 'userId')
    const { turns: found = [], total } = await this.#dispatcher.call((backend) => backend.turnsOf(userId, offset))
    return { turns: found.sort((a, b) => a.titleId < b.titleId ? -1 : 1).map(toTurnOfUser), total }
  }

  /** Gives one turn without keeping it from going idle, or else why the user's last turn ended, if that is known. */
  async turnOf (given: TurnId): Promise<{ turn?: TurnOfUser, reason?: TurnEndReason | undefined }> {
    const name = this.#dispatcher.nameOf(given, IGNORED.end)
    const found = await this.#dispatcher.call((backend) => backend.turnOf(name))
    return typeof found === 'object' ? { turn: toTurnOfUser(found) } : { reason: found }
  }

  /** Gives the pause of the whole queue as `list` would, without reading any title. */
  async queuePause (): Promise<Omit<TitleList, 'titles'>> {
    return toPause(await this.#dispatcher.call((backend) => backend.queuePause()))
  }

  /** Calls `listener` whenever the queue may have changed, on any instance. Gives the function that stops this. */
  onActivity (listener: () => void): () => void {
    return this.#dispatcher.onActivity(listener)
  }

  #historyQuery (options: unknown): HistoryQuery {
    const defaults = { titleId: undefined, userId: undefined, before: undefined, limit: 100 }
    const given = readOptions(options, historyChecks, defaults)
    const userId = given.userId === undefined ? undefined : toId(given.userId, 'userId')
    return { ...given, titleId: this.#titleOf(given.titleId), userId }
  }

  #titleOf (given: unknown): string | undefined {
    return given === undefined ? undefined : this.#titles.idOf(given)
  }

  #targetOf (method: string, options: unknown, given: Record<keyof PauseTarget, unknown>): PauseTarget {
    const { titleId, unit } = given
    if (titleId !== undefined || unit !== undefined) {
      return { titleId: this.#titleOf(titleId), unit: unit === undefined ? undefined : toId(unit, 'unit') }
    }
    // A variable that happens to be unset must not stop or start the whole queue.
    const blank = ['titleId', 'unit'].find((name) => isRecord(options) && name in options)
    return blank === undefined ? {} : refuse(blank, `an ID, or left out to ${method} the whole queue`, undefined)
  }

  async #setPaused (target: PauseTarget, reason: string | false, steering: Steering): Promise<void> {
    const { titleId, unit } = target
    const result = await this.#dispatcher.call(async (backend) => {
      if (titleId !== undefined && this.#titles.isInDoubt(titleId)) await this.#titles.assertKnown(titleId)
      if (unit !== undefined) await this.#dispatcher.units.store(titleId)
      return backend.setPaused(target, reason, steering)
    })
    if (result === 'changed') throw changed(target)
    if (result !== 'unknown-unit') return
    const where = titleId === undefined ? '' : ` in title ${describe(titleId)}`
    throw new InvalidOption(`There is no unit ${describe(unit)}${where}`)
  }

  /** A title that was retired still has its events. */
  async #assertHasHistory (titleId: string): Promise<void> {
    if (!this.#titles.isInDoubt(titleId)) return
    const newest = { titleId, userId: undefined, before: undefined, limit: 1 }
    const events = await readHistory(this.#dispatcher.use(), newest)
    if (events.length === 0) await this.#titles.assertKnown(titleId)
  }
}

function steeringOf ({ ifVersion }: VersionOption, by: string | undefined): Steering {
  return { ifRevision: ifVersion?.toString(), by }
}

function changed ({ titleId, unit }: PauseTarget): Error {
  const what = titleId !== undefined ? `Title ${describe(titleId)}` : unit === undefined ? 'The queue' : 'The title'
  return new Changed(`${what} has been paused, resumed or configured since that version, so nothing was changed`)
}

function toTurnOfUser ({ titleId, who, unit, fence, position, requestedAt }: UserTurn): TurnOfUser {
  const standing = fence === undefined ? { position, requestedAt } : { fence: Number(fence) }
  return { titleId, ...ownerOf(who), ...unit !== undefined && { unit }, ...standing }
}

function toPause ({ revision, paused, pauseReason, pausedBy }: QueuePause): Omit<TitleList, 'titles'> {
  return { version: Number(revision), paused, ...pauseReason && { pauseReason }, ...pausedBy && { pausedBy } }
}

async function toTitleList (listing: Listing, known: KnownTitles): Promise<TitleList> {
  const { now: time, titles = [] } = listing
  const summaries = new Map<string, TitleSummary>()
  const revisions = new Map(listing.lastRevisions?.map((last) => [last.titleId, last.revision]))
  const unused = known.named.map((titleId): ListedTitle => {
    return { titleId, revision: revisions.get(titleId) ?? '0', waiting: 0 }
  })
  await inSlices([...unused, ...titles], (slice) => {
    for (const title of slice) {
      const named = known.isNamed(title.titleId)
      if (named || title.standing !== 'retired') summaries.set(title.titleId, summaryOf(title, time, named))
    }
  })
  const sorted = [...summaries.values()].sort((a, b) => a.titleId < b.titleId ? -1 : 1)
  return { ...toPause(listing), titles: sorted }
}

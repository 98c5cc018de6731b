import { describe, InvalidOption } from '../common/errors.js'
import { assertFunction, isRecord, label, readOptions, refuse } from '../common/options.js'
import type { Store } from '../store/store.js'
import type { ListedTitle, Listing, PauseTarget } from './backend.js'
import { Consumption } from './consumer.js'
import type { Dispatcher } from './dispatcher.js'
import { noHistory, readHistory } from './history.js'
import { toId } from './input.js'
import type { KnownTitles } from './known-titles.js'
import {
  configurationChecks, historyChecks, lineChecks, pauseChecks, type QueueSettings, resumeChecks
} from './options.js'
import { inSlices } from './pacing.js'
import { summaryOf } from './status.js'
import type { Consumer, TitleList, TitleQueue, TitleSummary } from './types.js'
import { unitInTwoTitles } from './units.js'
import { ownerOf } from './who.js'

export type Operations
  = Pick<TitleQueue, 'list' | 'line' | 'pause' | 'resume' | 'configure' | 'history' | 'consume' | 'consumers'>

/** Calls `work` whenever this instance is the one that leads `key`, until it is stopped. */
export type Lead = (key: string, ttl: number, work: (signal: AbortSignal) => Promise<void>) => Consumer

const WHOLE_QUEUE = { titleId: undefined, unit: undefined }

/** Gives the methods with which operators look at a queue and steer it. */
export function createOperations (
  store: Store, dispatcher: Dispatcher, settings: QueueSettings, lead: Lead
): Operations {
  const { titles } = dispatcher
  const titleOf = (given: unknown): string | undefined => given === undefined ? undefined : titles.idOf(given)

  function targetOf (method: string, options: unknown, given: Record<keyof PauseTarget, unknown>): PauseTarget {
    const { titleId, unit } = given
    if (titleId !== undefined || unit !== undefined) {
      return { titleId: titleOf(titleId), unit: unit === undefined ? undefined : toId(unit, 'unit') }
    }
    // A variable that happens to be unset must not stop or start the whole queue.
    const blank = ['titleId', 'unit'].find((name) => isRecord(options) && name in options)
    return blank === undefined ? {} : refuse(blank, `an ID, or left out to ${method} the whole queue`, undefined)
  }

  async function setPaused (target: PauseTarget, reason: string | false): Promise<void> {
    const { titleId, unit } = target
    const result = await dispatcher.call(async (backend) => {
      if (titleId !== undefined && titles.isInDoubt(titleId)) await titles.assertKnown(titleId)
      if (unit !== undefined) await dispatcher.units.store(titleId)
      return backend.setPaused(target, reason)
    })
    if (result !== 'unknown-unit') return
    const where = titleId === undefined ? '' : ` in title ${describe(titleId)}`
    throw new InvalidOption(`There is no unit ${describe(unit)}${where}`)
  }

  /** A title that was retired still has its events. */
  async function assertHasHistory (titleId: string): Promise<void> {
    if (!titles.isInDoubt(titleId)) return
    const events = await readHistory(dispatcher.use(), { titleId, userId: undefined, before: undefined, limit: 1 })
    if (events.length === 0) await titles.assertKnown(titleId)
  }

  return {
    async list () {
      return toTitleList(await dispatcher.call((backend) => backend.list()), titles)
    },

    async line (titleId, options) {
      const { offset, limit } = readOptions(options, lineChecks, { offset: 0, limit: 100 })
      const title = titles.idOf(titleId)
      const places = await dispatcher.call((backend) => backend.line(title, offset, limit)) ?? []
      if (places.length === 0) await titles.assertKnown(title)
      return places.map(({ who, priority, requestedAt }, i) => {
        return { ...ownerOf(who), ...priority !== undefined && { priority }, position: offset + i + 1, requestedAt }
      })
    },

    async pause (options) {
      const { reason, ...given } = readOptions(options, pauseChecks, { ...WHOLE_QUEUE, reason: '' })
      await setPaused(targetOf('pause', options, given), reason)
    },

    async resume (options) {
      const given = readOptions(options, resumeChecks, WHOLE_QUEUE)
      await setPaused(targetOf('resume', options, given), false)
    },

    async configure (titleId, configuration) {
      const title = titles.idOf(titleId)
      const unset = { capacity: undefined, units: undefined }
      const { capacity, units } = readOptions(configuration ?? {}, configurationChecks, unset)
      if (configuration !== null && (capacity ?? units) === undefined) {
        throw new InvalidOption('configure() needs a "capacity" or "units", or null to go by the options again')
      }
      const conflict = await dispatcher.call(async (backend) => {
        // This makes a title that there is not, unless the option `titles` allows only its own.
        if (configuration !== null && settings.titles === undefined) titles.expect(title)
        else if (titles.isInDoubt(title)) await titles.assertKnown(title)
        await dispatcher.units.store(title)
        return backend.configure(title, capacity, units, titles.isNamed(title))
      })
      if (conflict !== undefined) throw unitInTwoTitles(conflict, title)
    },

    async history (options) {
      const defaults = { titleId: undefined, userId: undefined, before: undefined, limit: 100 }
      const given = readOptions(options, historyChecks, defaults)
      const userId = given.userId === undefined ? undefined : toId(given.userId, 'userId')
      const query = { ...given, titleId: titleOf(given.titleId), userId }
      const events = await dispatcher.call((backend) => readHistory(backend, query))
      if (events.length === 0 && query.titleId !== undefined) await assertHasHistory(query.titleId)
      return events
    },

    consume (name, handler) {
      const { history, ttl } = settings
      if (!history) throw noHistory('consume()')
      const consumer = { queue: dispatcher.name, name: label(name, 'name'), handler, pollEvery: ttl }
      assertFunction(handler)
      store.lifecycle.assertUsable()
      const key = JSON.stringify([dispatcher.name, name])
      return lead(key, ttl, (signal) => new Consumption(store, dispatcher, consumer, signal).run())
    },

    async consumers () {
      const answer = await dispatcher.call((backend) => backend.consumers())
      if (answer === 'off') throw noHistory('consumers()')
      return answer.consumers?.sort((a, b) => a.name < b.name ? -1 : 1) ?? []
    }
  }
}

async function toTitleList (listing: Listing, known: KnownTitles): Promise<TitleList> {
  const { now, paused, pauseReason, titles = [] } = listing
  const summaries = new Map<string, TitleSummary>()
  const unused = known.named.map((titleId): ListedTitle => ({ titleId, waiting: 0 }))
  await inSlices([...unused, ...titles], (slice) => {
    for (const title of slice) {
      const named = known.isNamed(title.titleId)
      if (named || title.standing !== 'retired') summaries.set(title.titleId, summaryOf(title, now, named))
    }
  })
  const sorted = [...summaries.values()].sort((a, b) => a.titleId < b.titleId ? -1 : 1)
  return { paused, ...pauseReason !== undefined && { pauseReason }, titles: sorted }
}

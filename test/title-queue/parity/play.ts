import assert from 'node:assert/strict'
import type { Backends } from '../../../core/backends/types.js'
import { ignore } from '../../../core/common/promises.js'
import type {
  Change, LineSnapshot, News, QueueBackend, Rules, StoredEvent, Task, TurnName
} from '../../../core/title-queue/backend.js'
import { Audit } from './audit.js'
import { TITLES, whosOf } from './calls.js'

interface Outcome {
  answer: unknown
  news: News[]
  changes: Change[]
}

/** What the lists that are in no set order are sorted by. */
const SORTED_BY = { titles: 'titleId', units: 'unit', consumers: 'name', lastRevisions: 'titleId' }

/** Whether a title may have a line although it has fewer seats than its capacity. */
function isBlocked ({ paused, cleanups = 0, units = [], holders = [], preparing = [] }): boolean {
  const onUnits = units.filter(({ stage }) => stage === 'granted' || stage === 'preparing').length
  const hasSeatFromBeforeUnits = units.length > 0 && holders.length + preparing.length > onUnits
  return paused !== undefined || cleanups > 0 || hasSeatFromBeforeUnits
    || units.some(({ stage }) => stage === 'elsewhere')
}

/** One sequence of calls on a fresh queue of one backend. */
export class Play {
  readonly #queue: QueueBackend
  readonly #audit: Audit
  readonly #changes: Change[] = []
  readonly #news: News[] = []
  readonly #tasks: { task: Task, fence: number }[] = []
  readonly #ordinals = new Map<unknown, number>()
  /** The events that were last given to each consumer, and to `history`. */
  readonly #events = new Map<string, StoredEvent[]>()
  /** Above every fence of a grant, as no two are alike. */
  #lastSlot = 9e15
  #mayBePaused = false
  /** The store's time at the latest call. */
  #time = 0

  constructor (backends: Backends, rules: Rules | undefined) {
    this.#audit = new Audit(rules)
    this.#queue = backends.titleQueue(crypto.randomUUID(), {
      onNews: (news) => {
        this.#news.push(news)
        // In memory the test holds the clock at the time of the call.
        this.#time = Number(news.at) > 1e15 ? Math.floor(Number(news.at) / 1000) : Date.now()
      },
      onGap: ignore,
      onChange: (change) => void this.#changes.push(change),
      rules
    })
  }

  get hasTask (): boolean {
    return this.#tasks.length > 0
  }

  /** Calls the backend before it first waits. */
  async perform (call): Promise<Outcome> {
    const changesBefore = this.#changes.length
    const handled = call.type === 'consume' ? this.#handled(call) : undefined
    const answer = await this.#apply(call)
    const changes = this.#changes.slice(changesBefore)
    const request = call.type === 'request' && 'turns' in answer ? { ...call, ...answer.turns[0] } : undefined
    this.#audit.onChanges(changes, request)
    if (call.type === 'start' && answer !== undefined) this.#audit.onStart(answer, this.#time)
    if (call.type === 'consume' && answer !== 'off') this.#audit.onDelivery(call.consumer, handled?.number, answer)
    if (call.type === 'consume' || call.type === 'history') this.#events.set(call.consumer, answer.events ?? [])
    if (changes.some(({ reason }) => reason === 'failed')) this.#mayBePaused = true
    return { answer, changes, news: this.#news.splice(0) }
  }

  async end (): Promise<void> {
    for (const titleId of TITLES) {
      for (const who of whosOf('lab')) await this.#queue.release({ titleId, who }, { stopped: true })
    }
  }

  /** Keeps what both backends must agree on. The times at which turns were requested go to `requestTimes`. */
  comparable ({ answer, changes, news }: Outcome, call, requestTimes: number[]): unknown {
    // A look that changes nothing need not be followed by news.
    const told = news.filter(({ changed }) => !['look', 'check', 'keepHold'].includes(call.type) || changed)
      .map(({ dueIn, startable, cleanable, waiting, changed, granted, moved, movedAll, movedTurns, stopped }) => {
        return { dueIn, startable, cleanable, waiting, changed, granted, moved, movedAll, movedTurns, stopped }
      })
    // Lua cannot tell an empty object from an empty list.
    const shown = typeof answer === 'object' ? { ...answer } : answer || undefined
    return this.#normalize({ answer: shown, changes, told }, '', requestTimes)
  }

  /** Fences, serials and what is named after them become their order of appearance. */
  #normalize (value: unknown, key: string, requestTimes: number[]): unknown {
    if (Array.isArray(value)) {
      if (['backlogs', 'others', 'unclaimed'].includes(key)) return value.map(String).sort()
      const by = SORTED_BY[key]
      const items = by === undefined ? value : value.toSorted((a, b) => a[by] < b[by] ? -1 : 1)
      return items.map((item) => this.#normalize(item, '', requestTimes))
    }
    if (typeof value === 'object' && value !== null) {
      const fields = Object.entries(value)
        .filter(([field, item]) => field !== 'version' && item !== undefined)
        .filter(([field, item]) => item.length !== 0 || field === 'paused')
        .sort(([a], [b]) => a < b ? -1 : 1)
      return Object.fromEntries(fields.map(([field, item]) => [field, this.#normalize(item, field, requestTimes)]))
    }
    if (key === 'requestedAt' || key === 'since') return requestTimes.push(Number(value))
    if (!['fence', 'serial', 'id', 'revision'].includes(key) && !(key === 'who' && value.startsWith('\t'))) return value
    if (!this.#ordinals.has(value)) this.#ordinals.set(value, this.#ordinals.size)
    return this.#ordinals.get(value)
  }

  /** A look that made changes may have paused the queue, which only the next `list` shows. */
  #assertNotStuck ({ title, turns }: LineSnapshot): void {
    if (this.#mayBePaused || this.#news.some(({ changed }) => changed)) return
    for (const turn of turns) {
      const isNext = turn.stage === 'waiting' && turn.position === title.admitted + 1
      assert(!isNext || title.seated >= (title.capacity ?? turn.capacity), 'a line is stuck')
    }
  }

  #handled ({ consumer, handled }): StoredEvent | undefined {
    return this.#events.get(consumer)?.slice(0, handled).at(-1)
  }

  async #apply (call) {
    const queue = this.#queue
    switch (call.type) {
      case 'request':
        return queue.request(call.name, call.settings, call.limits)
      case 'release':
        return queue.release(call.name, {})
      case 'kick':
        return queue.release(call.name, { reason: 'kicked' })
      case 'release the first grant':
        return queue.release(call.name, { fence: this.#fencesOf(call.name).at(0) ?? 1 })
      case 'release the last grant':
        return queue.release(call.name, { fence: this.#fencesOf(call.name).at(-1) ?? 1 })
      case 'stop': {
        const work = this.#audit.takeWork(call.pick)
        if (work === undefined) return queue.tick()
        const grant = call.by === 'serial' ? { serial: work.serial } : { fence: work.fence }
        return queue.release(work, { ...grant, stopped: true })
      }
      case 'waitingTitles':
        return { lists: (await queue.waitingTitles(undefined)).lists?.map(String).sort() }
      case 'extend':
        return queue.extend(call.name, call.by)
      case 'check':
        return queue.check(call.name, true)
      case 'keepHold':
        return queue.keepHold(call.name)
      case 'pause':
      case 'resume':
        return queue.setPaused(call.target ?? {}, call.type === 'pause' && (call.reason ?? ''), { by: call.by })
      case 'setUnits':
        return queue.setUnits([[call.titleId, call.list]], call.replace ?? true)
      case 'configure':
        return queue.configure(call.titleId, call.capacity, call.list, call.named)
      case 'updateTitles':
        return queue.updateTitles([[call.titleId, call.update]])
      case 'declare':
        return queue.declare(call)
      case 'tick':
        return queue.tick()
      case 'line':
        return queue.line(call.titleId, 1, 3)
      case 'summary':
        return queue.summary(call.titleId)
      case 'history': {
        const before = call.older ? this.#events.get(undefined)?.at(-1)?.id : undefined
        return queue.history({ titleId: call.titleId, userId: call.userId, before, limit: 4 })
      }
      case 'notes':
        return queue.notes({ titleId: call.titleId, userId: undefined, before: undefined, limit: 4 })
      case 'consume':
        return queue.consume(call.consumer, { handled: this.#handled(call), lastError: call.lastError }, 4)
      case 'consumers':
        return queue.consumers()
      case 'list': {
        const listing = await queue.list()
        this.#mayBePaused = listing.paused || (listing.titles ?? []).some(isBlocked)
        return listing
      }
      case 'look': {
        const snapshot = await queue.look(call.titleId, call.whos)
        this.#assertNotStuck(snapshot)
        return snapshot
      }
      case 'start': {
        const { ttl, attempts, pauseAfter, prepares = true, cleans = true } = call
        const fence = ++this.#lastSlot
        const task = await queue.start({ fence, ttl, attempts, pauseAfter, concurrency: 2, prepares, cleans })
        if (task !== undefined) this.#tasks.push({ task, fence })
        return task
      }
      case 'prolong': {
        const { task, fence } = this.#tasks[call.pick % this.#tasks.length]
        return queue.prolong(task, fence, call.ttl)
      }
      case 'finish': {
        const index = call.pick % this.#tasks.length
        const { task, fence } = this.#tasks[index]
        const { outcome, stillRunning } = call
        if (!stillRunning) this.#audit.onFinish(this.#tasks.splice(index, 1)[0].task, outcome)
        return queue.finish(task, fence, outcome, { why: 'broken', stillRunning })
      }
    }
  }

  #fencesOf ({ titleId, who }: TurnName): number[] {
    return this.#changes
      .filter((change) => change.type === 'granted' && change.titleId === titleId && change.who === who)
      .map(({ fence }) => Number(fence))
  }
}

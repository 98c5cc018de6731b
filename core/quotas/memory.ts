import type { LineRequest, LinesInMemory } from '../locks/backend.js'
import type { ExpiringMap } from '../runtime/expiring-map.js'
import { toEpoch } from '../runtime/time.js'
import type { HeapLimit } from '../store/memory/heap-limit.js'
import { memoryTime, type Namespace, type Table } from '../store/memory/namespace.js'
import { scanKeys } from '../store/memory/scan.js'
import { bytesOf, ownCopy } from '../store/memory/strings.js'
import type { Page, Search } from '../store/pages.js'
import {
  type Change, type Changed, type Limit, MAX_BUDGETS, type OpenWindow, type QuotaBackend, type Reading, tooManyBudgets,
  type Use, type Verdict
} from './backend.js'
import { openWindow, type Window } from './windows.js'

/** The open windows of one key, by budget. */
type Windows = Map<string, Window>

/** The moment of a call, on the store's own clock and on the calendar's. */
interface Moment {
  time: number
  epoch: number
}

function weigh (windows: Windows): number {
  let bytes = 200
  for (const [budget, window] of windows) bytes += bytesOf(budget) + window.bytes
  return bytes
}

/** Keeps quotas in this process. It does what lua/budgets.lua and lua/waiting.lua do. */
export class MemoryQuotas implements QuotaBackend, Table {
  readonly #keys: ExpiringMap<Windows>
  readonly #heapLimit: HeapLimit
  readonly #lines: LinesInMemory
  #windowsOpened = 0

  constructor (namespace: Namespace, lines: LinesInMemory) {
    this.#keys = namespace.expiringMap(weigh)
    this.#heapLimit = namespace.heapLimit
    this.#lines = lines
  }

  keys (): Iterable<string> {
    return this.#keys.keys()
  }

  expiryOf (key: string): number {
    return this.#keys.expiryOf(key)
  }

  async take (key: string, { limits }: Use, request?: LineRequest): Promise<Verdict> {
    const first = this.#lines.holderOf(key)
    const verdict = this.#decide(key, limits, first === undefined || first === request?.ticket)
    if (request === undefined) return verdict
    const { ticket, ttl, maxWaiters, joined, isLast } = request
    if (verdict.allowed || isLast) {
      if (joined) await this.#lines.withdraw(key, [ticket])
      return verdict
    }
    const kept = joined ? await this.#lines.poll(key, ticket) : undefined
    if (kept !== undefined && kept.state !== 'absent') return { ...verdict, place: kept }
    const terms = { permits: 1, ttl, owner: undefined }
    return { ...verdict, place: await this.#lines.acquire(key, ticket, terms, maxWaiters) }
  }

  async settle (key: string, changes: readonly Change[]): Promise<Changed> {
    const { windows, moment } = this.#read(key, changes.map(({ limit }) => limit), false)
    const results = changes.map(({ limit, amount, windowId, usedAt }) => {
      const window = amount > 0 ? this.#openIfAllowed(windows, limit, moment) : windowWithId(windows, windowId)
      if (window === undefined) return { amount: 0, windowId: '' }
      const before = window.used
      if (amount > 0) window.add(Math.min(amount, Number.MAX_SAFE_INTEGER - before), moment.time)
      else window.remove(Math.min(-amount, before), usedAt)
      return { amount: window.used - before, windowId: window.id }
    })
    this.#write(key, windows, moment)
    if (results.some(({ amount }) => amount < 0)) this.#lines.wakeHolder(key)
    return { time: moment.epoch, usedAt: moment.time, results }
  }

  async peek (key: string, limits: readonly Limit[]): Promise<Verdict> {
    const { windows, moment } = this.#read(key, limits, false)
    return verdictOf(false, windows, limits, moment)
  }

  async inspect (key: string): Promise<OpenWindow[]> {
    const { windows, moment: { time, epoch } } = this.#read(key, [], false)
    return [...windows].flatMap(([budget, window]) => {
      window.age(time)
      const { used, limit, burst, endsAt } = window
      return used > 0 ? [{ budget, used, limit, burst, endsAt: endsAt + (isCalendar(budget) ? 0 : epoch - time) }] : []
    })
  }

  async reset (key: string): Promise<boolean> {
    const hadWindow = this.#read(key, [], false).windows.size > 0
    this.#keys.delete(key)
    this.#lines.wakeHolder(key)
    return hadWindow
  }

  list<Item> (search: Search<Item>): Promise<Page<Item>> {
    return scanKeys(this.keys(), search)
  }

  #decide (key: string, limits: readonly Limit[], isFirst: boolean): Verdict {
    const { windows, moment } = this.#read(key, limits, true)
    const usedOf = (limit: Limit): number => windows.get(budgetOf(limit, moment))?.used ?? 0
    const allowed = isFirst && limits.every((limit) => limit.cost <= limit.capacity - usedOf(limit))
    try {
      if (allowed) this.#countAll(key, windows, limits, moment)
    } finally {
      // A changed limit has moved a bucket's end, whatever became of the take.
      this.#write(key, windows, moment)
    }
    return verdictOf(allowed, windows, limits, moment)
  }

  /** A limit that costs nothing opens no window. It still needs room for one, since its settlement may open one. */
  #countAll (key: string, windows: Windows, limits: readonly Limit[], moment: Moment): void {
    const missing = limits.filter((limit) => !windows.has(budgetOf(limit, moment))).length
    if (missing > 0) {
      this.#heapLimit.needRoom()
      if (windows.size + missing > MAX_BUDGETS) throw tooManyBudgets(key)
    }
    for (const limit of limits) {
      if (limit.cost > 0) this.#open(windows, limit, moment).add(limit.cost, moment.time)
    }
  }

  /** Gives the key's open windows, with those of `limits` up to date. Only a take may change a budget's limit. */
  #read (key: string, limits: readonly Limit[], isTake: boolean): { windows: Windows, moment: Moment } {
    const windows = this.#keys.get(key) ?? new Map<string, Window>()
    // The map reads the clock too. A key that it has found expired may still have counted at an earlier moment.
    const moment = now()
    const { time, epoch } = moment
    for (const limit of limits) windows.get(budgetOf(limit, moment))?.age(time, isTake ? limit : undefined)
    for (const [budget, window] of windows) {
      if (window.used <= 0 || window.endsAt <= (isCalendar(budget) ? epoch : time)) windows.delete(budget)
    }
    return { windows, moment }
  }

  #openIfAllowed (windows: Windows, limit: Limit, moment: Moment): Window | undefined {
    return windows.size < MAX_BUDGETS ? this.#open(windows, limit, moment) : windows.get(budgetOf(limit, moment))
  }

  /** Gives the limit's window, which is a new one if it has none. */
  #open (windows: Windows, limit: Limit, moment: Moment): Window {
    const { time, epoch } = moment
    const { timing } = limit
    const budget = budgetOf(limit, moment)
    let window = windows.get(budget)
    if (window === undefined) {
      const id = String(++this.#windowsOpened)
      window = typeof timing === 'number'
        ? openWindow(limit, id, time, timing)
        : openWindow(limit, id, epoch, timing.around(epoch)[1] - epoch)
      windows.set(ownCopy(budget), window)
    }
    return window
  }

  #write (key: string, windows: Windows, { time, epoch }: Moment): void {
    let endsAt = -Infinity
    for (const [budget, window] of windows) {
      if (window.used <= 0) windows.delete(budget)
      else endsAt = Math.max(endsAt, window.endsAt - (isCalendar(budget) ? epoch - time : 0))
    }
    if (windows.size === 0) this.#keys.delete(key)
    else this.#keys.set(this.#keys.expiryOf(key) === -Infinity ? ownCopy(key) : key, windows, endsAt)
  }
}

/** Completes the name of a calendar's budget with the end of its period. */
function budgetOf ({ budget, timing }: Limit, { epoch }: Moment): string {
  return typeof timing === 'number' ? budget : budget.replace('@', `@${timing.around(epoch)[1]}`)
}

function windowWithId (windows: Windows, id: string): Window | undefined {
  return [...windows.values()].find((window) => window.id === id)
}

function now (): Moment {
  const time = memoryTime()
  return { time, epoch: toEpoch(time) }
}

/** A calendar's window is on the wall clock, and every other on the store's own. */
function isCalendar (budget: string): boolean {
  return budget.startsWith('calendar')
}

function verdictOf (allowed: boolean, windows: Windows, limits: readonly Limit[], moment: Moment): Verdict {
  const readings = limits.map((limit): Reading => {
    const { cost, capacity, timing } = limit
    const time = typeof timing === 'number' ? moment.time : moment.epoch
    const window = windows.get(budgetOf(limit, moment))
    if (window === undefined) {
      const resetInMs = typeof timing === 'number' ? 0 : timing.around(time)[1] - time
      return { limit, used: 0, resetInMs, roomInMs: resetInMs, windowId: '' }
    }
    const { used, endsAt, id } = window
    const target = allowed || cost <= capacity - used ? used - 1 : Math.max(0, capacity - cost)
    return { limit, used, resetInMs: endsAt - time, roomInMs: window.fallsTo(target) - time, windowId: id }
  })
  return { allowed, time: moment.epoch, usedAt: moment.time, readings, place: undefined }
}

import { withoutEffect } from '../common/errors.js'
import type { LineRequest } from '../locks/backend.js'
import type { ExpiringMap } from '../runtime/expiring-map.js'
import { toEpoch } from '../runtime/time.js'
import type { HeapLimit } from '../store/memory/heap-limit.js'
import { memoryTime, type Namespace, type Table } from '../store/memory/namespace.js'
import { scanKeys } from '../store/memory/scan.js'
import { bytesOf, ownCopy } from '../store/memory/strings.js'
import type { Page, Search } from '../store/pages.js'
import {
  BLOCK, type BlockEnd, type Change, type Changed, type Limit, type LocalQuotas, MAX_BUDGETS, notAsSeen,
  type Reading, type Seen, type Standing, tooManyBudgets, type Use, type Verdict
} from './backend.js'
import type { QuotaLines } from './lines.js'
import { delayOf } from './readings.js'
import { openWindow, Window } from './windows.js'

/** The open windows of one key by budget, and its block. */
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

/** Keeps quotas in this process. It does what lua/budgets.lua, lua/changes.lua and lua/inspect.lua do. */
export class MemoryQuotas implements LocalQuotas, Table {
  readonly #keys: ExpiringMap<Windows>
  readonly #heapLimit: HeapLimit
  readonly #lines: QuotaLines
  #windowsOpened = 0

  constructor (namespace: Namespace, lines: QuotaLines) {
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

  async take (key: string, use: Use, request?: LineRequest): Promise<Verdict> {
    const { limits, priority = 0, blockFor = 0 } = use
    const { ticket, joined = false, timeLeft = 0 } = request ?? {}
    const mayGo = this.#lines.mayPass(key, limits, priority, ticket)
    // A new rate changes when a bucket has room for the first in line.
    if (!mayGo && !joined && this.#changesRate(key, limits)) this.#lines.wakeFirst(key)
    const { windows, moment } = this.#read(key, limits, !joined)
    const verdict = this.#decide(key, windows, limits, moment, mayGo, timeLeft === 0 ? blockFor : 0)
    if (request === undefined) return verdict
    if (verdict.allowed || timeLeft === 0) {
      if (joined) this.#lines.leave(key, request.ticket)
      return verdict
    }
    if (!joined) this.#heapLimit.needRoom()
    return { ...verdict, place: this.#lines.stay(key, request, priority, belongsOnStandby(windows, verdict, timeLeft)) }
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
    if (results.some(({ amount }) => amount < 0)) this.#lines.offerRoom(key)
    return { time: moment.epoch, usedAt: moment.time, results }
  }

  async record (key: string, changes: readonly Change[]): Promise<Changed> {
    if (this.#heapLimit.isFull) throw withoutEffect(this.#heapLimit.refusal())
    return this.settle(key, changes)
  }

  async block (key: string, end: BlockEnd, seen?: Seen): Promise<{ until: number, started: boolean }> {
    const { windows, moment } = this.#readAs(key, seen)
    const oldEnd = windows.get(BLOCK)?.endsAt
    const until = Math.max(oldEnd ?? -Infinity, 'for' in end ? moment.epoch + end.for : end.until)
    if (until <= moment.epoch) return { until, started: false }
    this.#addBlock(windows, until)
    this.#write(key, windows, moment)
    return { until, started: oldEnd === undefined }
  }

  async unblock (key: string, seen?: Seen): Promise<boolean> {
    const { windows, moment } = this.#readAs(key, seen)
    if (!windows.delete(BLOCK)) return false
    this.#write(key, windows, moment)
    this.#lines.offerRoom(key)
    return true
  }

  async peek (key: string, limits: readonly Limit[]): Promise<Verdict> {
    const { windows, moment } = this.#read(key, limits, false)
    return verdictOf(false, windows, limits, moment)
  }

  async inspect (key: string): Promise<Standing> {
    const { windows, moment: { time, epoch } } = this.#read(key, [], false)
    const open = [...windows].flatMap(([budget, window]) => {
      window.age(time)
      const { id, used, limit, burst } = window
      const endsAt = window.endsAt + (isOnWallClock(budget) ? 0 : epoch - time)
      return used > 0 && budget !== BLOCK ? [{ budget, id, used, limit, burst, endsAt }] : []
    })
    return { windows: open, blockedUntil: windows.get(BLOCK)?.endsAt }
  }

  async reset (key: string, seen?: Seen): Promise<boolean> {
    const hadWindow = this.#readAs(key, seen).windows.size > 0
    this.#keys.delete(key)
    this.#lines.offerRoom(key)
    return hadWindow
  }

  list<Item> (search: Search<Item>): Promise<Page<Item>> {
    return scanKeys(this.keys(), search)
  }

  serverOf (): object {
    return this
  }

  countAt (key: string, limit: Limit, amount: number, time: number): void {
    const { windows, moment } = this.#read(key, [], false)
    this.#open(windows, limit, { ...moment, time }).add(amount, time)
    this.#write(key, windows, moment)
  }

  endBy (key: string, windowId: string, time: number): void {
    const window = windowWithId(this.#keys.get(key) ?? new Map(), windowId)
    if (window !== undefined) window.endsAt = Math.min(window.endsAt, Math.ceil(time))
  }

  usedIn (key: string, windowId: string): number {
    const { windows, moment } = this.#read(key, [], false)
    const window = windowWithId(windows, windowId)
    window?.age(moment.time)
    return Math.max(0, window?.used ?? 0)
  }

  #changesRate (key: string, limits: readonly Limit[]): boolean {
    const windows = this.#keys.get(key)
    return limits.some(({ budget, limit }) => limit !== (windows?.get(budget)?.limit ?? limit))
  }

  /** With a `blockFor`, a limit that has no room blocks the key. */
  #decide (
    key: string, windows: Windows, limits: readonly Limit[], moment: Moment, mayGo: boolean, blockFor: number
  ): Verdict {
    const usedOf = (limit: Limit): number => windows.get(budgetOf(limit, moment))?.used ?? 0
    const fits = limits.every((limit) => limit.cost <= limit.capacity - usedOf(limit))
    const isBlocked = windows.has(BLOCK)
    const allowed = fits && mayGo && !isBlocked
    const startedBlock = blockFor > 0 && !fits && !isBlocked
    try {
      if (allowed) this.#countAll(key, windows, limits, moment)
      if (startedBlock) this.#addBlock(windows, moment.epoch + blockFor)
    } finally {
      // A changed limit has moved a bucket's end, whatever became of the take.
      this.#write(key, windows, moment)
    }
    const verdict = verdictOf(allowed, windows, limits, moment)
    return startedBlock ? { ...verdict, startedBlock } : verdict
  }

  #addBlock (windows: Windows, until: number): void {
    if (windows.size === 0) this.#heapLimit.needRoom()
    const block = new Window(BLOCK, until, 1)
    block.used = 1
    windows.set(BLOCK, block)
  }

  /** A limit that costs nothing opens no window. It still needs room for one, since its settlement may open one. */
  #countAll (key: string, windows: Windows, limits: readonly Limit[], moment: Moment): void {
    const missing = limits.filter((limit) => !windows.has(budgetOf(limit, moment))).length
    if (missing > 0) {
      this.#heapLimit.needRoom()
      if (budgetsIn(windows) + missing > MAX_BUDGETS) throw tooManyBudgets(key)
    }
    for (const limit of limits) {
      if (limit.cost > 0) this.#open(windows, limit, moment).add(limit.cost, moment.time)
    }
  }

  /** Gives the key's open windows, with those of `limits` up to date. Only a new take `brings` its limits. */
  #read (key: string, limits: readonly Limit[], brings: boolean): { windows: Windows, moment: Moment } {
    const windows = this.#keys.get(key) ?? new Map<string, Window>()
    // The map reads the clock too. A key that it has found expired may still have counted at an earlier moment.
    const moment = now()
    const { time, epoch } = moment
    for (const limit of limits) windows.get(budgetOf(limit, moment))?.age(time, brings ? limit : undefined)
    for (const [budget, window] of windows) {
      if (window.used <= 0 || window.endsAt <= (isOnWallClock(budget) ? epoch : time)) windows.delete(budget)
    }
    return { windows, moment }
  }

  #readAs (key: string, seen: Seen | undefined): { windows: Windows, moment: Moment } {
    const { windows, moment } = this.#read(key, [], false)
    const hasClosed = seen?.windowId !== undefined && windowWithId(windows, seen.windowId) === undefined
    if (hasClosed || (seen && seen.blockedUntil !== (windows.get(BLOCK)?.endsAt ?? 0))) throw notAsSeen(key)
    return { windows, moment }
  }

  #openIfAllowed (windows: Windows, limit: Limit, moment: Moment): Window | undefined {
    if (budgetsIn(windows) >= MAX_BUDGETS) return windows.get(budgetOf(limit, moment))
    return this.#open(windows, limit, moment)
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
      else endsAt = Math.max(endsAt, window.endsAt - (isOnWallClock(budget) ? epoch - time : 0))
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

/** A calendar's window and a block are on the wall clock, and every other window on the store's own. */
function isOnWallClock (budget: string): boolean {
  return budget === BLOCK || budget.startsWith('calendar')
}

function budgetsIn (windows: Windows): number {
  return windows.size - Number(windows.has(BLOCK))
}

/** Whether time alone will not make room within `timeLeft`, or a limit that has none has been raised since. */
function belongsOnStandby (windows: Windows, { readings }: Verdict, timeLeft: number): boolean {
  return readings.some((reading) => {
    const window = windowWithId(windows, reading.windowId)
    const wasRaised = window !== undefined && reading.limit.capacity < (window.burst ?? window.limit)
    return delayOf(reading) > (wasRaised ? 0 : timeLeft)
  })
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
  const blockedUntil = windows.get(BLOCK)?.endsAt
  return { allowed, time: moment.epoch, usedAt: moment.time, readings, place: undefined, blockedUntil }
}

import { StoreUnavailable } from '../common/errors.js'
import type { LineRequest, Place } from '../locks/backend.js'
import type { Page, Search } from '../store/pages.js'
import type { Undo } from '../store/redis/call.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { keyIn, type Tag } from '../store/redis/keyspace.js'
import { type Argument, type Operation, rarely, Script } from '../store/redis/script.js'
import {
  BLOCK, type BlockEnd, type Change, type Changed, type Limit, notAsSeen, type QuotaBackend, type Reading, type Seen,
  type Standing, tooManyBudgets, type Use, type Verdict
} from './backend.js'
import type { Boundaries, Calendar } from './calendar.js'
import lua from './lua.generated.js'

/** What few verdicts have. The place of a waiter behind others is its `blockedMs`. */
interface Remarks {
  place?: 'ready' | 'absent' | number
  blockedUntil?: number
  startedBlock?: true
}

/** A verdict as lua/budgets.lua gives it, or why there is none. */
type Reply = [allowed: boolean | 'time' | 'budgets', time: unknown, remarks: Remarks | false, ...readings: unknown[]]

const script = new Script([lua.budgets, lua.bulk, rarely(lua.waiting, lua.changes, lua.inspect)])
const counts = { durable: ([allowed]: Reply): boolean => allowed === true, expendable: true }

const take = script.operation<Reply>('take', { priority: 'new', ...counts })
const takeOrSkip = { ...take, skippable: true }
const join = script.operation<Reply>('takeOrWait', { priority: 'new', ...counts })
const joinOrSkip = { ...join, skippable: true }
const askAgain = script.operation<Reply>('takeOrWait', counts)
const settle = script.operation<Reply>('settle')
const record = script.operation<Reply>('record', { priority: 'new', skippable: true })
const block = script.operation<[until: number, started: boolean] | 'changed'>('block', { durable: () => true })
const unblock = script.operation<boolean | 'changed'>('unblock')
const peek = script.operation<Reply>('peek', { priority: 'new', idempotent: true })
const reset = script.operation<boolean | 'changed'>('reset')
const inspect = script.operation<[false, ...unknown[][]]>('inspect', { priority: 'new', idempotent: true })

/** The second try goes by Redis's own time, so only a clock that keeps jumping needs more. */
const CALENDAR_TRIES = 4

/** A refund finds its window by the window's ID, so any period will do for it. */
const ANY_TIME: Boundaries = [0, Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER]

/** Quotas on Redis, under keys that start with `space`. Its script starts in lua/budgets.lua. */
export class RedisQuotas implements QuotaBackend {
  readonly #redis: RedisEngine
  readonly #spaces: { line: string, windows: string, old: string, standby: string }
  /** How far Redis's clock is ahead of this one, as far as a calendar has had to find out. */
  #skew = 0
  /**
   * The latest limits are kept in encoded form, since a guard's calls mostly have the same ones. Their calendar
   * boundaries will do until Redis asks for others.
   */
  #encoded: { limits: readonly Limit[], text: string } | undefined

  constructor (redis: RedisEngine, space: string) {
    this.#redis = redis
    this.#spaces = { line: `${space}-line`, windows: `${space}-limits`, old: space, standby: `${space}-standby` }
  }

  take (key: string, { limits, skippable, priority = 0, blockFor = 0 }: Use, request?: LineRequest): Promise<Verdict> {
    const undo: Undo<Reply> = (lateReply) => {
      // Only the reply tells whether the use was counted, and in which windows.
      if (lateReply?.[0] !== true) return undefined
      const { readings, time } = toVerdict(lateReply, limits)
      const forMs = Math.max(...readings.map(({ resetInMs }) => resetInMs))
      // A refund cannot be sent again with other boundaries. So every calendar gets `ANY_TIME`, even one that cost
      // nothing.
      const refunds = encode(limits.map((limit) => ({ ...limit, cost: -limit.cost })), () => ANY_TIME)
      const args = [refunds, readings.map(({ windowId }) => windowId), readings.map(() => time)]
      return { operation: settle, keys: this.#keysFor(settle, this.#redis.keyspace.tagOf(key), key), args, forMs }
    }
    if (request === undefined) {
      const terms = priority === 0 && blockFor === 0 ? [] : [priority, blockFor || false]
      return this.#call(skippable ? takeOrSkip : take, key, limits, terms, toVerdict, undo)
    }
    const { ticket, maxWaiters, joined, timeLeft, woken } = request
    const terms = [priority, blockFor || false, ticket, maxWaiters, joined, timeLeft, woken]
    return this.#call(joined ? askAgain : skippable ? joinOrSkip : join, key, limits, terms, toVerdict, undo)
  }

  settle (key: string, changes: readonly Change[], patient = false): Promise<Changed> {
    return this.#change(settle, key, changes, patient)
  }

  record (key: string, changes: readonly Change[]): Promise<Changed> {
    return this.#change(record, key, changes, true)
  }

  async block (key: string, end: BlockEnd, seen?: Seen): Promise<{ until: number, started: boolean }> {
    const [until, started] = await this.#ifSeen(block, key, seen, 'for' in end ? [end.for, true] : [end.until, false])
    return { until, started }
  }

  unblock (key: string, seen?: Seen): Promise<boolean> {
    return this.#ifSeen(unblock, key, seen)
  }

  peek (key: string, limits: readonly Limit[]): Promise<Verdict> {
    return this.#call(peek, key, limits, [], toVerdict)
  }

  async inspect (key: string): Promise<Standing> {
    const [, ...found] = await this.#callOn(inspect, key, [])
    const all = found.map(([budget, used, limit, burst, endsAt, id]) => ({
      budget: String(budget),
      id: String(id),
      used: Number(used),
      limit: Number(limit) || null,
      burst: Number(burst) || undefined,
      endsAt: Number(endsAt)
    }))
    const blockedUntil = all.find(({ budget }) => budget === BLOCK)?.endsAt
    return { windows: all.filter(({ budget }) => budget !== BLOCK), blockedUntil }
  }

  reset (key: string, seen?: Seen): Promise<boolean> {
    return this.#ifSeen(reset, key, seen)
  }

  async list<Item extends { key: string }> (search: Search<Item>): Promise<Page<Item>> {
    const page = await this.#redis.scanner.page([this.#spaces.old, this.#spaces.windows], search)
    // A key can be stored in both the old and the new form, and the scan lists it for either, since the other may be
    // gone when the scan gets there.
    return { ...page, items: [...new Map(page.items.map((item) => [item.key, item])).values()] }
  }

  serverOf (key: string): object {
    const { connection, keyspace } = this.#redis
    return (connection.isCluster && connection.clientOf(keyspace.tagOf(key).prefix)) || connection
  }

  #change (operation: Operation<Reply>, key: string, changes: readonly Change[], patient: boolean): Promise<Changed> {
    const limits = changes.map(({ limit, amount }) => ({ ...limit, cost: amount }))
    const origins = [changes.map(({ windowId }) => windowId), changes.map(({ usedAt }) => usedAt)]
    return this.#call(operation, key, limits, origins, toChanged, patient ? 'find out' : undefined)
  }

  #callOn<Answer> (operation: Operation<Answer>, key: string, args: readonly Argument[]): Promise<Answer> {
    const tag = this.#redis.keyspace.tagOf(key)
    return this.#redis.call(operation, tag, this.#keysFor(operation, tag, key), args)
  }

  async #ifSeen<Answer> (
    operation: Operation<Answer | 'changed'>, key: string, seen: Seen | undefined, args: Argument[] = []
  ): Promise<Answer> {
    const reply = await this.#callOn(operation, key, [seen?.blockedUntil ?? false, seen?.windowId ?? false, ...args])
    if (reply === 'changed') throw notAsSeen(key)
    return reply
  }

  /** Calls an operation whose first argument is `limits`. `inDoubt` says what to do if it may have run. */
  async #call<Answer> (
    operation: Operation<Reply>, key: string, limits: readonly Limit[], rest: readonly Argument[],
    decode: (reply: Reply, limits: readonly Limit[]) => Answer, inDoubt?: Undo<Reply> | 'find out'
  ): Promise<Answer> {
    const tag = this.#redis.keyspace.tagOf(key)
    const keys = this.#keysFor(operation, tag, key)
    for (let tries = 0; tries < CALENDAR_TRIES; tries++) {
      const args = [this.#encode(limits), ...rest]
      const reply = await (inDoubt === 'find out'
        ? this.#redis.callAndFindOut(operation, tag, keys, args)
        : this.#redis.call(operation, tag, keys, args, inDoubt))
      if (reply[0] === 'budgets') throw tooManyBudgets(key)
      if (reply[0] !== 'time') return decode(reply, limits)
      this.#skew = Number(reply[1]) - Date.now()
      this.#encoded = undefined
    }
    throw new StoreUnavailable('The clock of Redis keeps jumping, so a calendar limit has no period')
  }

  /** Each key of a call takes time, so a plain take and the reads go without the standby line. */
  #keysFor ({ name, idempotent }: Pick<Operation<unknown>, 'name' | 'idempotent'>, tag: Tag, key: string): string[] {
    const { line, windows, old, standby } = this.#spaces
    const keys = [keyIn(tag, line, key), keyIn(tag, windows, key), keyIn(tag, old, key)]
    if (name !== take.name && idempotent !== true) keys.push(keyIn(tag, standby, key))
    return keys
  }

  #encode (limits: readonly Limit[]): string {
    if (this.#encoded?.limits === limits) return this.#encoded.text
    const text = encode(limits, (calendar, cost) => cost < 0 ? ANY_TIME : calendar.around(Date.now() + this.#skew))
    this.#encoded = { limits, text }
    return text
  }
}

function encode (limits: readonly Limit[], boundariesOf: (calendar: Calendar, cost: number) => Boundaries): string {
  return JSON.stringify(limits.map(({ budget, algorithm, cost, limit, capacity, timing }) => {
    return [budget, algorithm, cost, limit, capacity, typeof timing === 'number' ? timing : boundariesOf(timing, cost)]
  }))
}

function toVerdict (reply: Reply, limits: readonly Limit[]): Verdict {
  const [allowed, , remarks] = reply
  const time = Number(reply[1])
  const readings = limits.map((limit, index): Reading => {
    const at = 3 + 4 * index
    const resetInMs = Number(reply[at + 1])
    const roomInMs = reply[at + 2] === false ? resetInMs : Number(reply[at + 2])
    return { limit, used: Number(reply[at]), resetInMs, roomInMs, windowId: String(reply[at + 3]) }
  })
  const verdict = { allowed: allowed === true, time, usedAt: time, readings, place: undefined, blockedUntil: undefined }
  return remarks === false ? verdict : { ...verdict, ...remarks, place: toPlace(remarks.place) }
}

function toPlace (place: Remarks['place']): Place | undefined {
  return typeof place === 'number' ? { state: 'waits', blockedMs: place } : place && { state: place }
}

function toChanged (reply: Reply, limits: readonly Limit[]): Changed {
  const time = Number(reply[1])
  const results = limits.map(({ cost }, index) => {
    return { amount: Math.sign(cost) * Number(reply[3 + 2 * index]), windowId: String(reply[4 + 2 * index]) }
  })
  return { time, usedAt: time, results }
}

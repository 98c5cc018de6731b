import { hadNoEffect, StoreUnavailable } from '../../common/errors.js'
import { ignore, onAbort, unlessAborted } from '../../common/promises.js'
import { telemetry } from '../../common/telemetry.js'
import { now } from '../../runtime/time.js'
import type { Store } from '../../store/store.js'
import type { Change, Changed, Limit, LocalQuotas, QuotaBackend, Reading, Verdict } from '../backend.js'
import { type Counter, type Lift, Meter, type MeterSettings, type QuotaBackends, type Take } from '../meter.js'
import { blockLeftOf, canEverFit } from '../readings.js'
import { Settlement } from '../settlement.js'
import { CHANGE_SIDES, type Contact, contactsOf } from './contacts.js'
import { Regrouping } from './regrouping.js'
import { Sightings } from './sightings.js'
import type { Debt } from './tab.js'
import { Tabs } from './tabs.js'

/** When a use that only the store could allow is told to try again. */
const RETRY_AFTER_MS = 1000

/** A tab lasts at least this long after a use, and this long after a refund that the store has yet to get. */
const AFTER_USE_MS = 1000
const AFTER_REFUND_MS = 3_600_000

const WARN_EVERY_MS = 60_000

/** The debts that one use has added to, by the ID of their window in this instance's own quotas. */
type Debts = Map<string, Debt>

/**
 * Decides uses in the store while that answers, and otherwise in this instance's own quotas, which start from what it
 * last saw. It tells the store afterwards what was used.
 */
export class Fallback {
  readonly #store: Store
  readonly #meter: Meter
  readonly #localMeter: Meter
  readonly #local: LocalQuotas
  readonly #observed: boolean
  readonly #sightings = new Sightings()
  readonly #regrouping = new Regrouping()
  readonly #tabs: Tabs
  readonly #contactOf: (key: string) => Contact
  readonly #debtsOf = new WeakMap<Verdict, Debts>()
  #warnedAt = -Infinity

  /** `shared` is the backend of `meter`. */
  constructor (
    store: Store, meter: Meter, shared: QuotaBackend, local: QuotaBackends<LocalQuotas>, settings: MeterSettings
  ) {
    this.#store = store
    this.#meter = meter
    this.#localMeter = new Meter(store, local, settings)
    this.#local = local.budgets
    this.#observed = settings.observed
    this.#contactOf = contactsOf(store, shared, () => this.#tabs.sendAll())
    this.#tabs = new Tabs(store, shared, local.budgets, this.#sightings, this.#contactOf)
    meter.onBlock = (key, leftMs) => this.#sightings.noteBlock(key, leftMs)
    meter.onUnsentBlock = (key, endsAt) => this.#tabs.oweBlock(key, endsAt)
    meter.onLift = (how, key) => this.#lift(how, key)
  }

  withShare (given: number | undefined): Counter {
    const share = (): number => given ?? 1 / this.#store.instanceCount
    return {
      take: (key, take) => this.#take(key, take, share),
      settlementOf: (key, taken) => {
        const debts = this.#debtsOf.get(taken) ?? new Map()
        return new Settlement(key, taken, this.#store.lifecycle, (changes) => this.#settle(key, changes, debts, share))
      }
    }
  }

  /** A caller who waits changes sides whenever the store goes or comes back, with what is left of its wait. */
  async #take (key: string, take: Take, share: () => number): Promise<Verdict> {
    const arrivedAt = now()
    const deadline = arrivedAt + take.wait
    const rest = (): Take => take.wait === 0 ? take : { ...take, wait: Math.max(0, deadline - now()) }
    for (;;) {
      const contact = this.#contactOf(key)
      if (!contact.isSilent) {
        const verdict = await this.#takeInStore(key, rest(), contact)
        if (verdict !== undefined) return verdict
        await this.#regrouping.join(arrivedAt)
      }
      const verdict = await this.#takeHere(key, rest(), contact, share())
      if (verdict !== undefined) return verdict
      await this.#regrouping.join(arrivedAt)
    }
  }

  /** Gives nothing if the store cannot decide. The meter undoes a take that is given up on. */
  async #takeInStore (key: string, take: Take, contact: Contact): Promise<Verdict | undefined> {
    const tab = this.#tabs.get(key)
    // The calls for one key keep their order, so what was used here reaches the store before this take does.
    if (tab !== undefined) void this.#tabs.send(tab)
    const onAsk = (asking: Promise<Verdict>): void => {
      contact.watch(asking)
      asking.then((verdict) => this.#sightings.note(key, verdict), ignore)
    }
    try {
      return await takeUntil(contact.onSilence, this.#meter, key, { ...take, skippable: true, onAsk })
    } catch (error) {
      if (error !== CHANGE_SIDES && !(error instanceof StoreUnavailable)) throw error
      this.#warn(error === CHANGE_SIDES ? undefined : error)
      return undefined
    }
  }

  /** Gives nothing if the store has answered again while the caller was waiting. */
  async #takeHere (key: string, take: Take, contact: Contact, share: number): Promise<Verdict | undefined> {
    contact.probeSoon()
    const tab = this.#tabs.open(key)
    if (tab === undefined) {
      telemetry?.decidedAlone('untracked', this.#observed)
      return refusalOf(take.limits)
    }
    const limits = take.limits.map((limit) => tab.shareOf(limit, share, this.#sightings))
    const blockLeft = this.#sightings.blockLeftOf(key)
    if (blockLeft > 0) void this.#local.block(key, { for: blockLeft })
    this.#tabs.keep(tab, take.wait + AFTER_USE_MS)

    let own: Verdict
    tab.deciding++
    try {
      const here = { ...take, limits, cacheRefusals: 0 }
      const meter = this.#localMeter
      own = await (take.wait > 0 ? takeUntil(contact.onAnswer, meter, key, here) : meter.take(key, here))
    } catch (error) {
      if (error === CHANGE_SIDES) return undefined
      throw error
    } finally {
      tab.deciding--
    }

    if (own.startedBlock === true) {
      this.#sightings.noteBlock(key, blockLeftOf(own))
      tab.unsentBlockEnd = now() + blockLeftOf(own)
    }
    telemetry?.decidedAlone(own.allowed ? 'allowed' : 'refused', this.#observed)
    const readings = own.readings.map((reading, index) => asOfWhole(reading, take.limits[index] as Limit))
    const verdict = { ...own, readings, local: true }
    const counted = own.allowed ? readings.filter(({ limit }) => limit.cost > 0) : []
    const debts = counted.map(({ limit, windowId }) => [windowId, tab.charge(limit, windowId, limit.cost)] as const)
    this.#debtsOf.set(verdict, new Map(debts))
    this.#tabs.keep(tab, AFTER_USE_MS)
    return verdict
  }

  /** It never waits long for the store, and never fails for its sake. */
  async #settle (key: string, changes: readonly Change[], debts: Debts, share: () => number): Promise<Changed> {
    const contact = this.#contactOf(key)
    if (contact.isSilent || this.#tabs.get(key) !== undefined) return this.#settleHere(key, changes, debts, share())
    const inStore = changes.map((change) => {
      const debt = debts.get(change.windowId)
      return debt === undefined ? change : { ...change, windowId: '', ...debt.stored }
    })
    const settling = this.#meter.settle(key, inStore, true)
    contact.watch(settling)
    const settled = settling.then((changed) => {
      changes.forEach(({ limit }, index) => {
        this.#sightings.noteChange(key, { limit, amount: changed.results[index]?.amount ?? 0 })
      })
      return changed
    }, (err: unknown) => {
      if (!(err instanceof StoreUnavailable)) throw err
      if (hadNoEffect(err)) return this.#settleHere(key, changes, debts, share())
      this.#store.log.warn({ err, key }, 'fastify-coordination: the real cost of a use may be missing in the store')
      return asIfMade(changes)
    })
    return unlessAborted(settled, contact.onSilence).catch((error: unknown) => {
      if (error !== CHANGE_SIDES) throw error
      return asIfMade(changes)
    })
  }

  async #settleHere (key: string, changes: readonly Change[], debts: Debts, share: number): Promise<Changed> {
    this.#contactOf(key).probeSoon()
    const tab = this.#tabs.open(key)
    if (tab === undefined) return asIfMade(changes)
    const own = changes.map((change) => {
      const windowId = debts.has(change.windowId) ? change.windowId : ''
      return { ...change, limit: tab.shareOf(change.limit, share, this.#sightings), windowId }
    })
    this.#tabs.keep(tab, AFTER_USE_MS)
    tab.deciding++
    const changed = await this.#local.settle(key, own).finally(() => tab.deciding--)

    let owesRefund = false
    const results = changes.map(({ limit, amount, windowId, usedAt }, index) => {
      const result = changed.results[index] ?? { amount: 0, windowId: '' }
      if (amount > 0) {
        debts.set(result.windowId, tab.charge(limit, result.windowId, result.amount))
        return result
      }
      const debt = debts.get(windowId) ?? { limit, windowId: '', amount: 0, stored: { windowId, usedAt } }
      tab.giveBack(debt, -amount)
      owesRefund ||= debt.stored !== undefined
      return { amount, windowId }
    })
    this.#tabs.keep(tab, owesRefund ? AFTER_REFUND_MS : AFTER_USE_MS)
    return { ...changed, results }
  }

  #lift (how: Lift, key: string): void {
    this.#sightings.forgetBlock(key)
    const tab = this.#tabs.get(key)
    if (tab !== undefined) tab.unsentBlockEnd = undefined
    if (how === 'unblock') return void this.#local.unblock(key)
    this.#sightings.forgetBudgets(key)
    this.#tabs.close(key)
  }

  #warn (err: unknown): void {
    if (now() - this.#warnedAt < WARN_EVERY_MS) return
    this.#warnedAt = now()
    const why = err === undefined ? 'is silent' : 'refuses calls'
    this.#store.log.warn({ err }, `fastify-coordination: the store ${why}, so quotas with "fallback" are decided here`)
  }
}

/** Takes in `meter`, unless `end` or the caller's own signal aborts first. */
async function takeUntil (end: AbortSignal, meter: Meter, key: string, take: Take): Promise<Verdict> {
  if (take.signal === undefined) return meter.take(key, { ...take, signal: end })
  // With `AbortSignal.any`, the long-lived `end` would keep something of every call.
  const either = new AbortController()
  const stops = [take.signal, end].map((signal) => onAbort(signal, (reason) => either.abort(reason)))
  try {
    return await meter.take(key, { ...take, signal: either.signal })
  } finally {
    for (const stop of stops) stop()
  }
}

/** Shows a reading of this instance's share as one of the `whole` limit that has the same amount left. */
function asOfWhole (own: Reading, whole: Limit): Reading {
  const roomInMs = canEverFit(own.limit) ? own.roomInMs : RETRY_AFTER_MS
  return { ...own, limit: whole, used: own.used + whole.capacity - own.limit.capacity, roomInMs }
}

/** The verdict on a key for which the instance has no room. */
function refusalOf (limits: readonly Limit[]): Verdict {
  const readings = limits.map((limit): Reading => {
    return { limit, used: limit.capacity, resetInMs: RETRY_AFTER_MS, roomInMs: RETRY_AFTER_MS, windowId: '' }
  })
  const time = Date.now()
  return { allowed: false, time, usedAt: 0, readings, place: undefined, blockedUntil: undefined, local: true }
}

/** Stands in for the store's answer when that is unknown. The changes are then not sent again, and cannot be undone. */
function asIfMade (changes: readonly Change[]): Changed {
  return { time: Date.now(), usedAt: 0, results: changes.map(({ amount }) => ({ amount, windowId: 'unknown' })) }
}

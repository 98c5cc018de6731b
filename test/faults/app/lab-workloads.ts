import { setTimeout as sleep } from 'node:timers/promises'
import { ignore } from '../../../core/common/promises.js'
import type { Consumer, TitleQueue, TurnEvent } from '../../../index.js'
import { time } from '../history.js'
import { type Context, type Workload, workWhileValid } from './context.js'

const UNITS = { 'one unit': ['a'], 'three units': ['b', 'c', 'd'] }
const CONSUMERS = ['bot', 'audit']
const CONCURRENCY = 2

/** How a turn may fail to be served, beside the store's faults. */
const UNSERVED = /^FST_COORD_(TURN_ENDED|TIMEOUT|COOLDOWN)$/

/** Another operator may have removed a unit, or Redis may have lost it a moment ago. */
const unlessGone = (error: Error): unknown => /^There is no unit/.test(error.message) || Promise.reject(error)

type Parts = Pick<Context, 'app' | 'ttl' | 'random' | 'record'>

/** A queue with every option, whose tasks and consumers fail now and then. */
export class Lab {
  readonly #parts: Parts
  readonly #queue: TitleQueue
  readonly #consumers: Consumer[]

  constructor (parts: Parts, holderIdleTimeout: number) {
    const { app, ttl, record } = this.#parts = parts
    this.#queue = app.createTitleQueue('lab', {
      ttl,
      units: UNITS,
      concurrency: CONCURRENCY,
      pauseAfterFailures: 2,
      hold: ttl / 2,
      // This is as long as a hold, so that a holder who does not hear of a kick has stopped in time too.
      stopTimeout: ttl / 2,
      holderIdleTimeout,
      idleTimeout: ttl,
      cooldown: 20,
      history: '10m',
      prepare: ({ unit, turnId, data }, context) => {
        return this.#task(context, (at) => record({ type: 'used', unit, turn: turnId, askedAt: data.askedAt, at }))
      },
      cleanup: async ({ unit }, context) => {
        const askedAt = time()
        const at = await this.#task(context, () => {})
        record({ type: 'cleaned', unit, askedAt, at })
      }
    })
    this.#consumers = CONSUMERS.map((name) => {
      return this.#queue.consume(name, (event, { signal }) => this.#handle(name, event, signal))
    })
  }

  readonly workloads: Record<string, Workload> = {
    lab: {
      callers: 2,
      slow: true,
      step: async (context, caller) => {
        while (!context.stopping.aborted && !await this.#job(context, caller)) await sleep(10)
      }
    },

    /** Priorities may starve any one caller, so it is a grant to anyone that shows progress. */
    'lab grants': {
      callers: 1,
      oneLine: true,
      // A seat needs its cleanup and then a `prepare`, where the other queue's needs one task.
      ttls: 4,
      step: async ({ stopping }) => {
        const [{ id: seen = '' } = {}] = await this.#queue.history({ limit: 1 })
        const isNewGrant = ({ id, type }: TurnEvent): boolean => type === 'granted' && id > seen
        do await sleep(100)
        while (!stopping.aborted && !(await this.#queue.history({ limit: 20 })).some(isNewGrant))
      }
    },

    'lab operator': {
      callers: 1,
      slow: true,
      step: async ({ random, ttl }) => {
        const titleId = 'three units'
        const target = random.pick([{ titleId }, { unit: 'a' }, { unit: 'b' }])
        if (random.chance(0.3)) await this.#queue.pause(target).catch(unlessGone)
        else await this.#queue.configure(titleId, random.pick([{ capacity: 2 }, { units: ['b', 'e'] }, null, null]))
        await sleep(random.between(0, ttl / 20))
        await this.#resumeAll()
        await sleep(ttl / 4)
      }
    }
  }

  /** Waits until every turn has ended, every unit is clean and every event is handled, and records the history. */
  async drain (startedAt: number): Promise<void> {
    const isBusy = ({ holders, waiting, cleanups = 0 }): boolean => holders.length + waiting + cleanups > 0
    const hasLag = async (): Promise<boolean> => {
      return (await this.#queue.consumers()).filter(({ pending }) => pending === 0).length < CONSUMERS.length
    }
    await this.#queue.configure('three units', { units: ['b', 'c', 'd', 'e'] })
    do await this.#resumeAll().then(() => sleep(50))
    while ((await this.#queue.list()).titles.some(isBusy) || await hasLag())

    const ids: string[] = []
    for (let count = -1; count < ids.length;) {
      count = ids.length
      ids.push(...(await this.#queue.history({ before: ids.at(-1), limit: 1000 })).map(({ id }) => id))
    }
    this.#parts.record({ type: 'kept', ids, consumers: CONSUMERS, askedAt: startedAt, at: time() })
  }

  async stopConsuming (): Promise<void> {
    await Promise.all(this.#consumers.map((consumer) => consumer.stop()))
  }

  async #resumeAll (): Promise<void> {
    for (const { titleId, paused, units = [] } of (await this.#queue.list()).titles) {
      if (paused) await this.#queue.resume({ titleId })
      for (const { unit } of units.filter((shown) => shown.paused)) await this.#queue.resume({ unit }).catch(unlessGone)
    }
  }

  /** Calls `onValid` with the first and the last moment at which `signal` had not aborted, and gives the last. */
  async #work (signal: AbortSignal, ms: number, onValid: (at: number) => void): Promise<number | undefined> {
    const at = time()
    if (signal.aborted) return undefined
    onValid(at)
    const until = await workWhileValid(signal, ms) ?? at
    onValid(until)
    return until
  }

  async #task ({ signal, fence }, onValid: (at: number) => void): Promise<number> {
    const { random, record } = this.#parts
    const at = time()
    const until = await this.#work(signal, random.between(0, 15), onValid)
    if (until !== undefined) record({ type: 'task', queue: 'lab', permits: CONCURRENCY, fence, at, until })
    signal.throwIfAborted()
    if (random.chance(0.02)) throw new Error('The device does not answer')
    return until
  }

  /** Gives whether it was served. */
  async #job ({ name, unique, random, record, ttl }: Context, caller: number): Promise<boolean> {
    const [askedAt, turn, priority] = [time(), unique(), random.pick([-1, 0, 0, 5])]
    const titleId = random.pick(Object.keys(UNITS))
    const request = { userId: `${name} ${caller}`, titleId, turnId: turn, data: { askedAt, priority } }
    return this.#queue.run(request, async ({ unit, fence, signal }) => {
      const at = time()
      const isKicked = random.chance(0.05)
      if (isKicked) this.#queue.kick({ userId: request.userId, titleId, turnId: turn, fence }).catch(ignore)
      const ms = isKicked || random.chance(0.01) ? ttl * 0.6 : random.between(0, 10)
      const until = await this.#work(signal, ms, (seen) => record({ type: 'used', unit, turn, askedAt, at: seen }))
      record({ type: 'hold', key: `unit ${unit}`, fence, permits: 1, askedAt, at, until })
      if (signal.aborted && until !== undefined) {
        await sleep(random.chance(0.02) ? ttl * 0.6 : random.between(10, 80))
        const safeUntil = (isKicked ? at : until) + ttl / 2
        record({ type: 'stopping', unit, turn, askedAt, at, until: time(), safeUntil })
      }
      return true
    }, { priority, wait: 3 * ttl }).catch((error) => UNSERVED.test(error.code) ? false : Promise.reject(error))
  }

  async #handle (consumer: string, event: TurnEvent, signal: AbortSignal): Promise<void> {
    const { random, record } = this.#parts
    const { id, type: change, titleId, turnId: turn, unit, fence, data } = event
    if (random.chance(0.002)) throw new Error('The webhook does not answer')
    const at = time()
    const until = await workWhileValid(signal, random.chance(0.05) ? 10 : 0)
    if (until === undefined) throw signal.reason
    record({ type: 'delivered', consumer, id, change, titleId, turn, unit, fence, ...data, at, until })
  }
}

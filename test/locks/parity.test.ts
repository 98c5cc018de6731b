import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import type { FastifyInstance } from 'fastify'
import tap, { type Test } from 'tap'
import type { Lease, LeaseSet, Locks } from '../../index.js'
import { storeOf } from '../../plugins/store.js'
import { aborted } from '../support/apps.js'
import { Backend } from '../support/backends.js'
import { usedBytes } from '../support/memory.js'
import { topologies } from '../support/topologies.js'
import { until } from '../support/until.js'
import { seed } from '../support/seed.js'

const KEYS = ['a', 'b', 'c']
const HOUR = 3_600_000
/** The `ttl` of the leases that are left to lapse. */
const BRIEF = 600
/** How far the clocks of a store and of this process may differ. */
const CLOCK_SLACK = 50

const take = fc.record({
  type: fc.constant('take'),
  keys: fc.oneof(
    { arbitrary: fc.constantFrom('a', 'a', 'b'), weight: 3 },
    { arbitrary: fc.shuffledSubarray(KEYS, { minLength: 1 }), weight: 1 }
  ),
  permits: fc.constantFrom(1, 1, 2, 3, Infinity, Infinity),
  maxWaiters: fc.constantFrom(100, 100, 100, 2, 0),
  priority: fc.constantFrom(0, 0, 0, 1, -1, 1000, -1000),
  waits: fc.constantFrom(true, true, true, false)
})
const act = fc.record({
  type: fc.constantFrom(
    'release', 'release', 'cancel', 'cancel every other', 'resync', 'extend', 'release by handle', 'use an ended lease'
  ),
  pick: fc.nat(20),
  hours: fc.integer({ min: 1, max: 4 })
})
type Take = (typeof take extends fc.Arbitrary<infer Value> ? Value : never) & { brief?: boolean }
type Act = typeof act extends fc.Arbitrary<infer Value> ? Value : never

interface Caller extends Take {
  /** `'waiting'`, `'holding'`, `'ended'` or why it got nothing. */
  state: string
  controller: AbortController
  held?: Lease | LeaseSet
  askedAt: number
  answeredAt?: number
}

const leasesOf = ({ held }: Caller): Lease[] =>
  held === undefined ? [] : 'leases' in held ? [...held.leases.values()] : [held]
const codeOf = (error: { code?: string, name: string }): string =>
  typeof error.code === 'string' ? error.code : error.name

const hoursUntil = (time: number): number => Math.abs(Math.round((time - Date.now()) / HOUR))

/** The store counts a brief lease's `ttl` from a moment between the call and its answer. */
function assertLapsesOnTime ({ brief, askedAt, answeredAt = Date.now() }: Caller, expiresAt: number): void {
  if (!brief) return
  const since = expiresAt - BRIEF
  assert(since >= askedAt - CLOCK_SLACK && since <= answeredAt + CLOCK_SLACK, `It lasts ${expiresAt - askedAt} ms`)
}

/** One sequence of operations on one backend, under keys of its own. */
class Play {
  readonly #callers: Caller[] = []
  readonly #prefix = crypto.randomUUID()
  readonly #apps: FastifyInstance[]
  readonly #instances: Locks[]

  constructor (apps: FastifyInstance[]) {
    this.#apps = apps
    this.#instances = apps.map(({ locks }) => locks)
  }

  /** Gives the answer, and the picture once all that follows from it has happened. */
  async step (operation: Take | Act): Promise<unknown> {
    const answer = await (operation.type === 'take' ? this.#take(operation) : this.#act(operation))
    return { answer, ...await this.picture() }
  }

  async picture (): Promise<object> {
    const locks = await this.#settle()
    this.#assertWithinPermits()
    return { locks, callers: this.#callers.map(({ state }) => state) }
  }

  /** Waits until every brief lease that was neither extended nor released is lost, and gives the reasons. */
  async letLapse (): Promise<string[]> {
    const lapsing = this.#in('holding').filter(({ brief }) => brief)
    for (const caller of lapsing) caller.state = 'ended'
    return Promise.all(lapsing.flatMap(leasesOf).map(async ({ signal }) => codeOf(await aborted(signal))))
  }

  async end (): Promise<void> {
    for (const { controller } of this.#callers) controller.abort()
    await this.#settle()
    await Promise.all(this.#in('holding').map(({ held }) => held?.release()))
  }

  #in (state: string): Caller[] {
    return this.#callers.filter((caller) => caller.state === state)
  }

  async #take (operation: Take): Promise<void> {
    const { keys, permits, maxWaiters, priority } = operation
    const caller: Caller = { ...operation, state: 'waiting', controller: new AbortController(), askedAt: Date.now() }
    // Two waiting arrays that are woken together would race for their next key, and either may win.
    const waits
      = operation.waits && !(Array.isArray(keys) && this.#in('waiting').some((other) => Array.isArray(other.keys)))
    const index = this.#callers.push(caller) - 1
    const locks = this.#instances[index % 2 === 0 ? 0 : 1]
    const prefixed = Array.isArray(keys) ? keys.map((key) => this.#prefix + key) : this.#prefix + keys
    const taking = locks[waits ? 'acquire' : 'tryAcquire'](prefixed, {
      ...(permits === Infinity ? { shared: true } : { permits }),
      maxWaiters,
      priority,
      ttl: operation.brief ? BRIEF : HOUR,
      renew: !operation.brief,
      owner: String(index),
      signal: caller.controller.signal
    }).then((held) => {
      caller.answeredAt = Date.now()
      Object.assign(caller, held === null ? { state: 'busy' } : { state: 'holding', held })
    }, (error) => {
      caller.state = codeOf(error)
    })
    if (!waits) await taking
  }

  async #act ({ type, pick, hours }: Act): Promise<unknown> {
    if (type === 'resync') {
      // Every waiter of the instance then shows a sign of life, at the clock's next tick.
      storeOf(this.#apps[pick % 2], 'the test').store.wakeups.resync()
      return sleep(2)
    }
    if (type === 'cancel every other') {
      // They are those of one instance. An array is left out, since the keys that it gives back would race with them.
      const leaving = this.#callers
        .filter(({ state, keys }, index) => state === 'waiting' && !Array.isArray(keys) && index % 2 === pick % 2)
      for (const { controller } of leaving) controller.abort()
      while (leaving.some(({ state }) => state === 'waiting')) await new Promise(setImmediate)
      return leaving.length
    }
    const candidates = this.#in(type === 'cancel' ? 'waiting' : type === 'use an ended lease' ? 'ended' : 'holding')
    const caller = candidates[pick % candidates.length]
    if (caller === undefined) return 'nobody'
    if (type === 'cancel') {
      caller.controller.abort()
      while (caller.state === 'waiting') await new Promise(setImmediate)
      return undefined
    }
    if (type === 'extend') {
      caller.brief = false
      return caller.held?.extend(hours * HOUR)
    }

    const restored = await Promise.all(leasesOf(caller).map(({ handle }) => this.#instances[1].restore(handle)))
    const found = restored.map((lease, i) => lease && lease.fence === leasesOf(caller)[i]?.fence)
    caller.state = 'ended'
    if (type === 'release by handle') return [found, await Promise.all(restored.map((lease) => lease?.release()))]
    return [found, await caller.held?.release(), await caller.held?.extend().catch(codeOf)]
  }

  /** Waits until each caller that has no answer stands in a line, and each holder in the store is a caller's. */
  async #settle (): Promise<unknown> {
    const isDue = (caller?: Caller): boolean =>
      caller?.state === 'holding' || (caller?.state === 'waiting' && Array.isArray(caller.keys))
    for (const deadline = performance.now() + 5000; performance.now() < deadline; await new Promise(setImmediate)) {
      const unanswered = this.#in('waiting').length
      const locks = await Promise.all(KEYS.map((key) => this.#instances[0].inspect(this.#prefix + key)))
      const inLine = locks.reduce((sum, { waiting }) => sum + waiting, 0)
      if (inLine !== unanswered || this.#in('waiting').length !== unanswered) continue
      if (!locks.every(({ holders }) => holders.every(({ owner }) => isDue(this.#callers[Number(owner)])))) continue
      for (const { owner, expiresAt } of locks.flatMap(({ holders }) => holders)) {
        assertLapsesOnTime(this.#callers[Number(owner)], expiresAt)
      }
      return locks.map(({ waiting, holders }) => ({
        waiting,
        holders: holders.map(({ owner, expiresAt }) => ({ owner, hours: hoursUntil(expiresAt) }))
      }))
    }
    throw new Error('The store and its callers never came to agree')
  }

  #assertWithinPermits (): void {
    for (const key of KEYS) {
      const holders = this.#in('holding').filter(({ keys }) => [keys].flat().includes(key))
      assert(
        holders.every(({ permits }) => holders.length <= permits),
        `"${key}" has more holders than one of them permits`
      )
      const fences = this.#callers
        .flatMap(leasesOf)
        .filter((lease) => lease.key === this.#prefix + key)
        .map(({ fence }) => fence)
      assert.equal(new Set(fences).size, fences.length, `"${key}" gave a fence twice`)
    }
  }
}

/** Starts two instances on each backend, and gives the function that begins a play on both. */
async function startBackends (t: Test): Promise<() => { memory: Play, redis: Play }> {
  const topology = await topologies.redis()
  t.teardown(topology.stop)
  const inMemory = await new Backend('memory', await topologies.memory()).apps(t, 2)
  const onRedis = await new Backend('redis', topology).apps(t, 2)
  // Every play ends all its leases, so the memory store's count must come back to nothing.
  t.teardown(() => until(() => usedBytes(inMemory[0]) === 0))
  return () => ({ memory: new Play(inMemory), redis: new Play(onRedis) })
}

async function compareSteps (memory: Play, redis: Play, operations: (Take | Act)[]): Promise<void> {
  for (const operation of operations) assert.deepEqual(await redis.step(operation), await memory.step(operation))
}

/** Redis has no timer, so its lines move only once their waiters have woken by themselves. */
async function compareLapse (memory: Play, redis: Play): Promise<void> {
  const [onRedis, inMemory] = await Promise.all([redis.letLapse(), memory.letLapse()])
  assert.deepEqual(onRedis, inMemory)
  // The first look can come between a lapse and the alarm that moves the line. That look then moves the line itself.
  await memory.picture()
  const expected = await memory.picture()
  const deadline = performance.now() + 5000
  let actual = await redis.picture()
  while (!isDeepStrictEqual(actual, expected) && performance.now() < deadline) actual = await redis.picture()
  assert.deepEqual(actual, expected)
}

const timeout = 300_000
tap.setTimeout(timeout)

tap.test(`memory and Redis answer any lock operations alike, within permits (SEED=${seed})`, { timeout }, async (t) => {
  const begin = await startBackends(t)
  const sequences = fc.array(fc.oneof(take, act), { maxLength: 60, size: 'max' })

  await t.resolves(fc.assert(fc.asyncProperty(sequences, async (operations) => {
    const { memory, redis } = begin()
    await compareSteps(memory, redis, operations)
    await Promise.all([memory.end(), redis.end()])
  }), { seed, numRuns: 150, includeErrorInReport: true }))
})

tap.test(`memory and Redis let the same leases lapse and waiters in (SEED=${seed})`, { timeout }, async (t) => {
  const begin = await startBackends(t)
  const briefTake = take.map((operation) => ({ ...operation, brief: true, waits: false }))
  // Whether a line has room for an array that comes from another key would depend on which lease lapses first.
  const lastingTake = take.map((operation) => ({ ...operation, maxWaiters: 100 }))
  const before = fc.array(fc.oneof(briefTake, lastingTake, lastingTake, act), { minLength: 3, maxLength: 10 })
  const after = fc.array(fc.oneof(take, act), { maxLength: 10 })

  await t.resolves(fc.assert(fc.asyncProperty(briefTake, before, after, async (first, early, late) => {
    const { memory, redis } = begin()
    const start = performance.now()
    try {
      // A run proves nothing if the machine was so slow that a lease lapsed too soon, so it is drawn again.
      await compareSteps(memory, redis, [first, ...early])
        .finally(() => fc.pre(performance.now() - start < BRIEF - CLOCK_SLACK))
      await compareLapse(memory, redis)
      await compareSteps(memory, redis, late)
    } finally {
      await Promise.allSettled([memory.end(), redis.end()])
    }
  }), { seed, numRuns: 20, endOnFailure: true, includeErrorInReport: true }))
})

// Shows that the queue's calls cost about the same however many turns wait. Exits with 1 if a target is missed.

import assert from 'node:assert/strict'
import Fastify from 'fastify'
import coordination, { type TitleQueue, type TurnId } from '../index.js'
import { provide, REDIS } from '../scripts/programs.js'
import { startRedis } from '../test/support/redis.js'
import { type CpuTime, measureCpu, redisInfo } from './support/cpu.js'
import { describeMachine } from './support/machine.js'
import { median, spread } from './support/statistics.js'
import { table } from './support/table.js'

const MAX_RATIO = 2
const MAX_BYTES = 500
/** Calls made at once. They share a round trip, whose fixed cost would otherwise hide what grows with the queue. */
const BURST = 20
const BURSTS_PER_SAMPLE = 20
const WARM_UP_SAMPLES = 5
const SAMPLES = 21
const FILL_BURST = 500

const CALLS = ['request', 'check', 'release'] as const
type Call = typeof CALLS[number]

const id = (index: number): string => String(index).padStart(16, '0')

/** A queue in which each title has a holder. Turns join as fast as they leave, so its length stays the same. */
class Crowd {
  readonly samples: Record<Call, CpuTime[]> = { request: [], check: [], release: [] }
  #first = 0
  #next = 0
  #checks = 0

  constructor (readonly queue: TitleQueue, readonly waiting: number, readonly titles: number) {}

  get label (): string {
    const titles = this.titles === 1 ? 'one title' : `${this.titles.toLocaleString('en')} titles`
    return `${this.waiting.toLocaleString('en')} on ${titles}`
  }

  async fill (): Promise<void> {
    const total = this.waiting + this.titles
    while (this.#next < total)
      await atOnce(Math.min(FILL_BURST, total - this.#next), () => this.queue.request(this.#turn(this.#next++)))
  }

  async request (): Promise<void> {
    assert.equal((await this.queue.request(this.#turn(this.#next++))).status, 'waiting')
  }

  /** Strides through all who wait, so that no part of the line stays in a cache. */
  async check (): Promise<void> {
    const index = this.#first + this.titles + (this.#checks++ * 7919) % this.waiting
    assert.equal((await this.queue.check(this.#turn(index))).status, 'waiting')
  }

  /** Ends a hold, which passes the title to the next in line. */
  async release (): Promise<void> {
    assert.equal(await this.queue.release(this.#turn(this.#first++)), 'released')
  }

  #turn (index: number): TurnId {
    return { userId: id(index), titleId: id(index % this.titles) }
  }
}

function atOnce (count: number, call: () => Promise<unknown>): Promise<unknown> {
  return Promise.all(Array.from({ length: count }, call))
}

process.env.REDIS_SERVER = provide(REDIS)
const server = await startRedis()
const client = server.client()
const app = Fastify()

async function usedMemory (): Promise<number> {
  return (await redisInfo(client, 'memory'))('used_memory')
}

/** Adds one sample of each call: its CPU time averaged over some bursts. */
async function sample (crowd: Crowd): Promise<void> {
  const bursts: (CpuTime & { call: Call })[] = []
  for (let i = 0; i < BURSTS_PER_SAMPLE; i++) {
    for (const call of CALLS)
      bursts.push({ call, ...(await measureCpu(client, () => atOnce(BURST, () => crowd[call]()))) })
  }
  for (const call of CALLS) {
    const mean = (part: keyof CpuTime): number =>
      bursts.reduce((sum, burst) => burst.call === call ? sum + burst[part] : sum, 0) / (BURST * BURSTS_PER_SAMPLE)
    crowd.samples[call].push({ redis: mean('redis'), node: mean('node') })
  }
}

function costOf (crowd: Crowd, call: Call): CpuTime & { total: number, spread: number } {
  const samples = crowd.samples[call].slice(WARM_UP_SAMPLES)
  const totals = samples.map(({ redis, node }) => redis + node)
  return {
    redis: median(samples.map(({ redis }) => redis)),
    node: median(samples.map(({ node }) => node)),
    total: median(totals),
    spread: spread(totals)
  }
}

try {
  await app.register(coordination, { redis: server.url, storeTimeout: '1m' })
  await app.ready()
  const crowdOf = (waiting: number, titles: number): Crowd =>
    new Crowd(
      app.createTitleQueue(`${waiting}-${titles}`, { hold: '1h', idleTimeout: '1h', maxWaiters: Infinity }),
      waiting,
      titles
    )
  const small = crowdOf(100, 1)
  const large = [crowdOf(100_000, 1), crowdOf(100_000, 10_000)]

  await small.fill()
  const sizes: { label: string, bytes: number }[] = []
  for (const crowd of large) {
    const before = await usedMemory()
    await crowd.fill()
    sizes.push({ label: crowd.label, bytes: (await usedMemory() - before) / crowd.waiting })
  }

  // The queues take turns, so that a noisy moment hits them alike.
  for (let i = 0; i < WARM_UP_SAMPLES + SAMPLES; i++) {
    for (const crowd of [small, ...large]) await sample(crowd)
  }
  const costs = CALLS.flatMap((call) =>
    [small, ...large].map((crowd) => ({
      call,
      label: crowd.label,
      ...costOf(crowd, call),
      ratio: costOf(crowd, call).total / costOf(small, call).total
    }))
  )

  const columns = ['call', 'turns waiting', 'Redis µs', 'Node µs', 'total µs', 'spread', 'ratio']
  console.log(table(columns, costs.map((cost) => [
    cost.call, cost.label, cost.redis.toFixed(1), cost.node.toFixed(1), cost.total.toFixed(1),
    `±${Math.round(cost.spread * 100)}%`, cost.ratio.toFixed(2)
  ]), 2))
  console.log(
    `\n${table(
      ['turns waiting', 'Redis bytes for each'],
      sizes.map(({ label, bytes }) => [label, bytes.toFixed(0)])
    )}`
  )
  console.log(`\n${await describeMachine(client)}`)

  const met = costs.every(({ ratio }) => ratio <= MAX_RATIO) && sizes.every(({ bytes }) => bytes < MAX_BYTES)
  console.log(
    `The targets, a ratio of at most ${MAX_RATIO} and under ${MAX_BYTES} bytes, are ${met ? 'met' : 'missed'}.`
  )
  if (!met) process.exitCode = 1
} finally {
  await app.close()
  await server.stop()
}

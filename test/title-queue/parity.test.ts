import assert from 'node:assert/strict'
import fc from 'fast-check'
import tap from 'tap'
import type { Backends } from '../../core/backends.js'
import { ignore } from '../../core/common/promises.js'
import type { Change, News, QueueBackend, Task, TurnName } from '../../core/title-queue/backend.js'
import { storeOf } from '../../plugins/store.js'
import { Backend } from '../support/backends.js'
import { topologies } from '../support/topologies.js'

// The backends are driven directly, so that the sequence and no race decides when a task starts and ends.

const seed = Number(process.env.SEED ?? Math.floor(Math.random() * 2 ** 31))
const HOUR = 3_600_000
// Each ID is the start of another, which stored names must keep apart.
const TITLES = ['A', 'Ah']
const USERS = ['u', 'u1', 'u12', 'ü', 'üw']

const name = fc.record({ titleId: fc.constantFrom(...TITLES), userId: fc.constantFrom(...USERS) })
const hours = (min: number, max: number): fc.Arbitrary<number> => fc.integer({ min, max }).map((count) => count * HOUR)
const weighted = <Value>(weight: number, arbitrary: fc.Arbitrary<Value>) => ({ weight, arbitrary })

const operation = fc.oneof(
  weighted(8, fc.record({
    type: fc.constant('request'),
    name,
    terms: fc.record({
      data: fc.constantFrom('', '{"a":[]}', '"é"'), hold: hours(1, 2), stretch: hours(0, 3), capacity: fc.integer({ min: 1, max: 3 }),
      idleTimeout: hours(0, 2), needsTask: fc.boolean()
    }),
    limits: fc.record({ maxWaiters: fc.constantFrom(100, 100, 3), maxPerUser: fc.constantFrom(0, 0, 1), onlyNew: fc.constantFrom(false, false, true) })
  })),
  weighted(4, fc.record({ type: fc.constantFrom('release', 'kick', 'release the first grant', 'release the last grant'), name })),
  weighted(2, fc.record({ type: fc.constant('extend'), name, by: fc.option(hours(1, 2), { nil: undefined, freq: 2 }) })),
  weighted(2, fc.record({ type: fc.constantFrom('pause', 'resume') })),
  weighted(4, fc.record({ type: fc.constant('start'), attempts: fc.integer({ min: 1, max: 2 }), pauseAfter: fc.nat(2) })),
  weighted(4, fc.record({ type: fc.constant('finish'), pick: fc.nat(1), outcome: fc.constantFrom('done', 'done', 'failed', 'failed', 'lost', 'unstarted') }))
)
type Operation = typeof operation extends fc.Arbitrary<infer Value> ? Value : never

/** One sequence of operations on a fresh queue of one backend. */
class Play {
  readonly #queue: QueueBackend
  readonly #changes: Change[] = []
  readonly #news: News[] = []
  readonly #tasks: [task: Task, fence: number][] = []
  readonly #ordinals = new Map<unknown, number>()
  readonly #turns = new Map(TITLES.map((titleId) => [titleId, new Map<string, { capacity: number, holds: boolean }>()]))
  #started = 0
  #lastFence = 0

  constructor (backends: Backends) {
    const observer = {
      onNews: (news: News) => void this.#news.push(news),
      onGap: ignore,
      onChange: (change: Change) => void this.#changes.push(change)
    }
    this.#queue = backends.titleQueue(crypto.randomUUID(), observer)
  }

  /** Gives the answer, what was reported, and all that can be seen of the queue afterwards. */
  async step (operation: Operation): Promise<unknown> {
    const changesBefore = this.#changes.length
    this.#news.length = 0
    const answer = await this.#apply(operation)
    const news = this.#news.map(({ startable, waiting, changed, granted, moved, stopped }) => ({
      startable,
      waiting,
      changed,
      granted,
      moved,
      stopped
    }))
    const [{ paused, titles = [] }, sights, lines] = await Promise.all([
      this.#queue.list(),
      Promise.all(TITLES.map((titleId) => this.#queue.look(titleId, USERS))),
      Promise.all(TITLES.map(async (titleId) => await this.#queue.line(titleId, 1, 3) || []))
    ])
    if (!paused) {
      for (const { scene, turns } of sights) {
        assert(
          !turns.some(
            (turn) => turn.stage === 'waiting' && turn.position === scene.admitted + 1 && scene.seated < turn.capacity
          ),
          'a line is stuck'
        )
      }
    }
    const changes = this.#changes.slice(changesBefore)
    this.#assertWithinCapacity(changes, operation)
    return this.#timeless({
      answer, paused, sights, lines, changes, news,
      titles: titles.sort((a, b) => a.titleId < b.titleId ? -1 : 1)
    })
  }

  /** Each turn carries its own capacity, and the holder that was admitted last had to find room within its own. */
  #assertWithinCapacity (changes: Change[], operation: Operation): void {
    for (const { type, titleId, userId, fence } of changes) {
      const turns = this.#turns.get(titleId) ?? assert.fail()
      if (type === 'queued' && operation.type === 'request')
        turns.set(userId, { capacity: operation.terms.capacity, holds: false })
      if (type === 'ended') turns.delete(userId)
      if (type !== 'granted') continue
      Object.assign(turns.get(userId) ?? assert.fail('a turn was granted without a request'), { holds: true })
      const holders = [...turns.values()].filter(({ holds }) => holds)
      assert(
        holders.some(({ capacity }) => holders.length <= capacity),
        `"${titleId}" has more holders than its capacity`
      )
      assert(Number(fence) > this.#lastFence, 'a fence did not rise')
      this.#lastFence = Number(fence)
    }
  }

  async #apply (operation: Operation): Promise<unknown> {
    const queue = this.#queue
    switch (operation.type) {
      case 'request':
        return queue.request(operation.name, operation.terms, operation.limits)
      case 'release':
        return queue.release(operation.name, {})
      case 'kick':
        return queue.release(operation.name, { reason: 'kicked' })
      case 'release the first grant':
        return queue.release(operation.name, { fence: this.#fencesOf(operation.name).at(0) ?? 1 })
      case 'release the last grant':
        return queue.release(operation.name, { fence: this.#fencesOf(operation.name).at(-1) ?? 1 })
      case 'extend':
        return (await queue.extend(operation.name, operation.by)) || 'not the holder'
      case 'pause':
      case 'resume':
        return void (await queue.setPaused(operation.type === 'pause'))
      case 'start': {
        const fence = ++this.#started
        const task = await queue.start({
          fence,
          ttl: HOUR,
          attempts: operation.attempts,
          pauseAfter: operation.pauseAfter,
          concurrency: 2
        })
        if (task !== undefined) this.#tasks.push([task, fence])
        return task
      }
      case 'finish': {
        const [[task, fence] = []] = this.#tasks.splice(operation.pick % this.#tasks.length, 1)
        if (task === undefined || fence === undefined) return 'no task'
        const prolonged = await queue.prolong(task, fence, HOUR)
        await queue.finish(task, fence, operation.outcome)
        return prolonged
      }
    }
  }

  #fencesOf ({ titleId, userId }: TurnName): number[] {
    return this.#changes
      .filter((change) => change.type === 'granted' && change.titleId === titleId && change.userId === userId)
      .map(({ fence }) => Number(fence))
  }

  /** Takes out what depends on the clock: moments become whole hours from now, and fences and tickets their order of appearance. */
  #timeless (value: unknown, key = ''): unknown {
    if (Array.isArray(value)) {
      if (key === 'backlogs') return value.map(String).sort()
      const byUser = key === 'holders' || key === 'seats'
      const items = byUser
        ? value.toSorted((a, b) =>
            (a.userId ?? '\uffff') < (b.userId ?? '\uffff') ? -1 : Number(a.userId !== b.userId)
          )
        : value
      return items.map((item) => this.#timeless(item))
    }
    if (typeof value === 'object' && value !== null) {
      const shown = Object.entries(value).filter(
        ([field, item]) => item !== undefined && item.length !== 0 && field !== 'version' && field !== 'taskMs'
      )
      return Object.fromEntries(
        shown.sort(([a], [b]) => (a < b ? -1 : 1)).map(([field, item]) => [field, this.#timeless(item, field)])
      )
    }
    if (key === 'fence' || key === 'ticket')
      return this.#ordinals.get(value) ?? this.#ordinals.set(value, this.#ordinals.size).get(value)
    return typeof value === 'number' && value > 1e12 ? `in ${Math.round((value - Date.now()) / HOUR)} h` : value
  }
}

tap.setTimeout(300_000)
tap.test(`memory and Redis answer any sequence of queue operations alike, within the capacity (SEED=${seed})`, { timeout: 300_000 }, async (t) => {
  const topology = await topologies.redis()
  t.teardown(topology.stop)
  const inMemory = await new Backend('memory', await topologies.memory()).app(t)
  const onRedis = await new Backend('redis', topology).app(t)

  await t.resolves(
    fc.assert(
      fc.asyncProperty(fc.array(operation, { maxLength: 80, size: 'max' }), async (operations) => {
        const memory = new Play(storeOf(inMemory, 'test').backends)
        const redis = new Play(storeOf(onRedis, 'test').backends)
        for (const operation of operations) assert.deepEqual(await redis.step(operation), await memory.step(operation))
      }),
      { seed, numRuns: 100, includeErrorInReport: true }
    )
  )
})

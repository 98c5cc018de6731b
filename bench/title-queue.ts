// Measures the title queue in long lines, against an earlier build, and as a lab. Exits with 1 if a target is missed.

import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { parseArgs } from 'node:util'
import Fastify, { type FastifyInstance } from 'fastify'
import type * as current from '../index.js'
import { provide, REDIS } from '../scripts/programs.js'
import { startRedis } from '../test/support/redis.js'
import { CALLS, costOf, Crowd, ratioOf, sampleInTurns, type Shape, TERMS } from './queue/crowd.js'
import { manyHolders } from './queue/holders.js'
import { runLab } from './queue/schedule.js'
import { baseline, OWN_BUILD, RELEASE } from './support/baselines.js'
import { type Figure, figuresOf, misses, report, type Result } from './support/figures.js'
import { describeMachine } from './support/machine.js'
import { publish } from './support/publish.js'

const { values: { against = RELEASE, only, write = false } } = parseArgs({
  options: { against: { type: 'string' }, only: { type: 'string' }, write: { type: 'boolean' } }
})
if (write && only !== undefined) throw new Error('--write needs a full run, without --only.')

const load = (dist: string): Promise<typeof current> => import(pathToFileURL(join(dist, 'index.js')).href)
const own = await load(OWN_BUILD)

process.env.REDIS_SERVER = provide(REDIS)
const server = await startRedis()
const client = server.client()
const apps: FastifyInstance[] = []
let namespaces = 0

async function start (suite: typeof current, options: current.CoordinationOptions): Promise<current.TitleQueue> {
  const app = Fastify()
  apps.push(app)
  await app.register(suite.default, { storeTimeout: '1m', ...options })
  await app.ready()
  return app.titleQueue
}

async function crowdOf (shape: Shape, suite = own, redis: string | false = server.url): Promise<Crowd> {
  const titleQueue = shape.priorities === undefined ? TERMS : { ...TERMS, history: '1h' }
  const queue = await start(suite, { redis, namespace: `n${1000 + namespaces++}`, titleQueue })
  return new Crowd(queue, shape, redis === false ? undefined : client).fill()
}

function compare (crowd: Crowd, yardstick: Crowd, what: string, atMost: number): Figure[] {
  return CALLS.flatMap((call) => [
    { name: `\`${call}\`, CPU µs`, value: costOf(crowd, call) },
    { name: `\`${call}\`, against ${what}`, value: ratioOf(crowd, yardstick, call), target: { atMost } }
  ])
}

async function longLines (): Promise<Result[]> {
  const mixed = { titles: 1, priorities: 20 }
  const [plainFew, mixedFew] = [await crowdOf({ waiting: 100, titles: 1 }), await crowdOf({ waiting: 100, ...mixed })]
  const pairs: [string, Crowd, Crowd][] = [
    ['one title', await crowdOf({ waiting: 100_000, titles: 1 }), plainFew],
    ['10,000 titles', await crowdOf({ waiting: 100_000, titles: 10_000 }), plainFew],
    ['20 priorities and a history', await crowdOf({ waiting: 100_000, ...mixed }), mixedFew]
  ]
  await sampleInTurns([plainFew, mixedFew, ...pairs.map(([, many]) => many)])
  return pairs.map(([scenario, many, few]) => {
    const size: Figure = few === plainFew
      ? { name: 'Redis bytes a turn', value: many.bytes, target: { atMost: 499 } }
      : { name: 'Redis bytes a turn, with its event', value: many.bytes }
    return { scenario, figures: [...compare(many, few, '100 waiting', 2), size] }
  })
}

async function plainQueue (): Promise<Result[]> {
  const earlier = await load(baseline(against).dist)
  const results: Result[] = []
  for (const [scenario, redis] of [['redis', server.url], ['memory', false]] as const) {
    const shape = { waiting: 10_000, titles: 1 }
    const [before, now] = [await crowdOf(shape, earlier, redis), await crowdOf(shape, own, redis)]
    await sampleInTurns([before, now])
    const figures = compare(now, before, 'that build', 1.05)
    const size = { name: 'bytes, against that build', value: now.bytes / before.bytes, target: { atMost: 1.05 } }
    results.push({ scenario, figures: redis === false ? figures : [...figures, size] })
  }
  return results
}

async function lab (): Promise<Result[]> {
  const results: Result[] = []
  const stores = { redis: { redis: server.url }, memory: { store: own.createMemoryStore() } }
  for (const [scenario, store] of Object.entries(stores)) {
    const figures = await runLab((titleQueue) => Promise.all([1, 2].map(() => start(own, { ...store, titleQueue }))))
    results.push({ scenario, figures })
  }
  return results
}

async function holders (): Promise<Result[]> {
  const figures = await manyHolders((titleQueue) => start(own, { redis: server.url, titleQueue }), client)
  return [{ scenario: 'redis', figures }]
}

const ROWS: Record<string, [title: string, run: () => Promise<Result[]>]> = {
  lines: ['100,000 turns waiting on Redis', longLines],
  plain: [`A plain queue with 10,000 waiting, against the build of \`${against}\``, plainQueue],
  holders: ['100,000 holders of one title, and 10,000 waiting', holders],
  lab: ['200 jobs on 20 units of three titles', lab]
}

try {
  const tables: string[] = []
  for (const name of only?.split(',') ?? Object.keys(ROWS)) {
    const [title, run] = ROWS[name] ?? []
    if (run === undefined) throw new Error(`"${name}" is not one of these rows: ${Object.keys(ROWS).join(', ')}.`)
    const results = await run()
    await Promise.all(apps.splice(0).map((app) => app.close()))
    await client.flushall()
    tables.push(`**${title}**\n\n${figuresOf(results)}`)
    console.log(`**${title}**\n\n${report(results)}\n`)
    if (misses(results) > 0) process.exitCode = 1
  }
  const machine = await describeMachine(client)
  console.log(machine)
  if (write) await publish('queue', tables.join('\n\n'), machine)
} finally {
  await Promise.all(apps.map((app) => app.close()))
  await server.stop()
}

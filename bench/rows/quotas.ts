import assert from 'node:assert/strict'
import { type Bench, type Contender, contest, highest, type Result } from '../support/contest.js'
import { get } from '../support/http.js'
import { type Line, versus } from '../support/lines.js'
import { withAndWithoutPipelining } from '../support/peers.js'
import { server, type Traffic, USERS } from '../support/server.js'
import { Worker } from '../support/worker.js'

const PLAN = { warmUp: 2500, ms: 200, rounds: 6, restarts: 4 }

const from = (user: string): string => get('/', `x-user: ${user}\r\n`)

let probes = 0

const allowed: Traffic = {
  request: (index) => from(`user-${index % USERS}`),
  expected: 'x-ratelimit-remaining',
  async verify (connection) {
    const request = from(`probe-${probes++}`)
    const remaining = async (): Promise<number> =>
      Number(/x-ratelimit-remaining: (\d+)/.exec(await connection.send(request, 'world'))?.[1])
    assert.equal(await remaining() - await remaining(), 1, 'A request went uncounted')
  }
}

const refused: Traffic = {
  request: allowed.request,
  expected: 'retry-after',
  status: '429',
  async verify (connection) {
    for (let user = 0; user < USERS; user++) await connection.send(allowed.request(user), 'x-ratelimit-limit')
  }
}

const peers = (bench: Bench, traffic: Traffic, ...libraries: string[]): Contender[] =>
  withAndWithoutPipelining(...libraries).map((settings) => server(bench, traffic, settings))

async function beside (bench: Bench, traffic: Traffic, own: string, peer: string): Promise<[Result, Result[]]> {
  const ours = server(bench, traffic, { library: own }, 'ours')
  const [result, ...others] = await contest(bench, ours, peers(bench, traffic, peer), PLAN)
  return [result, highest('rate')(others)]
}

export async function quota (bench: Bench): Promise<Line[]> {
  const [ours, ...others] = await contest(
    bench,
    server(bench, allowed, { library: 'fixed' }, 'ours'),
    peers(bench, allowed, '@fastify/rate-limit', 'rate-limiter-flexible'),
    PLAN
  )
  return [
    versus('`quotas.guard`: requests/s', 'rate', ours, highest('rate')(others), { atLeast: 1.2 }),
    versus('the same: µs of Redis\'s CPU', 'Redis µs', ours, highest('rate')(others), { atMost: 1.3 })
  ]
}

export const oneLimit = (algorithm: string) => async (bench: Bench): Promise<Line[]> => {
  const results = await beside(bench, allowed, algorithm, 'rate-limiter-flexible')
  return [versus(`a ${algorithm} limit, against a fixed window: requests/s`, 'rate', ...results, { atLeast: 1 })]
}

export async function threeLimits (bench: Bench): Promise<Line[]> {
  const results = await beside(bench, allowed, 'three limits', 'rate-limiter-flexible, union')
  return [versus('three limits: requests/s', 'rate', ...results, { atLeast: 1.5 })]
}

export async function flood (bench: Bench): Promise<Line[]> {
  const results = await beside(bench, refused, 'cached refusals', 'rate-limiter-flexible, in-memory block')
  return [versus('a flood, with `cacheRefusals`: refusals/s', 'rate', ...results, { atLeast: 0.95 })]
}

export async function quotaBytes ({ url }: Bench): Promise<Line[]> {
  const worker = await Worker.start('quota-bytes', { url })
  const lines: Line[] = []
  for (const algorithm of ['fixed', 'sliding', 'bucket', 'calendar']) {
    const weigh = async (limit: number): Promise<Result> => {
      const bytes = await worker.call<number>('fill', algorithm, limit)
      return { name: `a limit of ${limit.toLocaleString('en')}`, samples: [{ operations: 1, bytes }] }
    }
    const work = `a ${algorithm} limit of 1,000,000, used up: Redis bytes`
    lines.push(versus(work, 'bytes', await weigh(1_000_000), [await weigh(100)], { atMost: 2 }))
  }
  await worker.stop()
  return lines
}

export async function anchors ({ url }: Bench): Promise<Line[]> {
  const lines: Line[] = []
  for (const [store, redis] of [['in memory', false], ['on Redis', url]]) {
    const worker = await Worker.start('anchors', { url: redis })
    const [ours, utc]: Result[] = ['ours', 'a month in UTC'].map((name) => ({ name, samples: [] }))
    for (let round = 0; round < 12; round++) {
      for (const result of round % 2 === 0 ? [ours, utc] : [utc, ours]) {
        const sample = { operations: 1, time: await worker.call<number>('takeAll', result === ours) }
        if (round >= 2) result.samples.push(sample)
      }
    }
    lines.push(versus(`20,000 anchors in New York, ${store}: µs for a take`, 'time', ours, [utc], { atMost: 2 }))
    await worker.stop()
  }
  return lines
}

import assert from 'node:assert/strict'
import { type Bench, type Contender, contest, highest } from '../support/contest.js'
import { get, post } from '../support/http.js'
import { type Line, versus } from '../support/lines.js'
import { nameOf, withAndWithoutPipelining } from '../support/peers.js'
import { server, type Traffic, USERS } from '../support/server.js'

const WAITING = 10_000

/** It counts down, so that a probe's key is never one of the load's. */
let probes = 0

export async function idempotency (bench: Bench): Promise<Line[]> {
  const traffic: Traffic = {
    request: (index) =>
      post(
        '/pay',
        { amount: 25, currency: 'EUR' },
        `x-user: user-${index % USERS}\r\nidempotency-key: key-${index}\r\n`
      ),
    expected: '"amount":25',
    async verify (connection) {
      const [repeated, fresh] = [traffic.request(--probes), traffic.request(--probes)]
      await connection.send(repeated, '"payment":1,')
      await connection.send(repeated, '"payment":1,')
      await connection.send(fresh, '"payment":2,')
    }
  }
  const bare = server(bench, { ...traffic, verify: undefined }, { library: 'bare' }, 'bare Fastify')
  const [ours, ...others] = await contest(
    bench,
    server(bench, traffic, { library: 'dedupe' }, 'ours'),
    [server(bench, traffic, { library: '@node-idempotency/core' }), bare],
    { warmUp: 2500, ms: 250, rounds: 6, restarts: 3 }
  )
  return [
    versus('POST with a fresh idempotency key: requests/s', 'rate', ours, others, { atLeast: 1.1 }),
    versus('the same: µs of Redis\'s CPU', 'Redis µs', ours, others, { atMost: 2 }),
    versus('the same, against the route with no guard: requests/s', 'rate', ours, others.slice(1))
  ]
}

export async function checkAccess (bench: Bench): Promise<Line[]> {
  const traffic: Traffic = {
    // Strides through all who wait.
    request: (index) => get(`/check-access?userId=user-${index * 7919 % WAITING}&titleId=A`),
    expected: '"status":"waiting"',
    async verify (connection) {
      assert.match(
        await connection.send(get('/check-access?userId=user-4&titleId=A'), '"currentHolder":"holder"'),
        /"position":5\b/
      )
    }
  }
  const plain = (reach: number, name: string): Contender[] => withAndWithoutPipelining('plain route').map((settings) =>
    server(bench, traffic, { ...settings, waiting: WAITING, reach }, nameOf({ ...settings, library: name })))
  const [ours, ...peers] = await contest(bench, server(bench, traffic, { library: 'line', waiting: WAITING }, 'ours'),
    [...plain(WAITING, 'GET + whole LRANGE'), ...plain(10, 'GET + LRANGE of 10')], { warmUp: 1200, ms: 300, rounds: 7 })
  return [
    versus('`/check-access`, 10,000 waiting: requests/s', 'rate', ours, highest('rate')(peers.slice(0, 2)), {
      atLeast: 1
    }),
    versus('the same, against a route that sees only the first 10', 'rate', ours, highest('rate')(peers.slice(2)))
  ]
}

export async function unguarded (bench: Bench): Promise<Line[]> {
  const request = get('/')
  const traffic: Traffic = { request: () => request, expected: 'world' }
  // Two processes of the same code can differ by several percent, so it takes many.
  const [ours, ...bare] = await contest(bench, server(bench, traffic, { library: 'unguarded' }, 'ours'),
    [server(bench, traffic, { library: 'bare' }, 'bare Fastify')], { warmUp: 1500, ms: 50, rounds: 20, restarts: 16 })
  const line = versus('a route with no guard: requests/s', 'rate', ours, bare)
  return [{ ...line, target: { atLeast: Math.ceil(1000 * (1 - (line.spread ?? 0))) / 1000 } }]
}

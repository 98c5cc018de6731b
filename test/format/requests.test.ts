// These tests retry, after an upgrade, the requests whose responses each release has kept in requests.json.
import type { InjectOptions } from 'fastify'
import tap, { type Test } from 'tap'
import { verdict } from '../dedupe/helpers.js'
import { itemsOf } from '../on-call/support.js'
import { startRedis } from '../support/redis.js'
import { readFixture, RELEASES } from './fixtures.js'
import { ANSWERED, boot, form, RUNNING_ON_HOST, TIMED_OUT, TIMED_OUT_ON_HOST } from './requests-scenario.js'
import { load, type StoredKey } from './snapshot.js'

const server = await startRedis()
tap.teardown(server.stop)
const redis = server.client()

const UNKNOWN = '409 OUTCOME_UNKNOWN'

/** The requests whose record does not tell whose it is. All others are replayed. */
const REFUSED = {
  twoHosts: UNKNOWN,
  hostPattern: UNKNOWN,
  hostBesideDefault: UNKNOWN,
  defaultBesideHost: UNKNOWN,
  twoTenants: UNKNOWN,
  publicByAuthorization: '409 NOT_REPLAYABLE',
  publicByAnything: '409 NOT_REPLAYABLE'
}

const withHeaders = (request: InjectOptions, headers: object) =>
  ({ ...request, headers: { ...request.headers, ...headers } })

function afterUpgrade (name: string, test: (t: Test, upgraded) => Promise<void>): void {
  for (const commit of RELEASES) {
    tap.test(`${name} (${commit})`, async (t) => {
      const { capturedAt, keys } = readFixture(commit, 'requests')
      // To a clock that is behind the capture, claims that have ended would still stand.
      const behind = Math.max(0, capturedAt - Date.now())
      await redis.flushall()
      await load(redis, keys.map((row: StoredKey) => ({ ...row, expiresAt: Number(row.expiresAt) - behind })))
      const runs: string[] = []
      const app = await boot(server, 'upgraded', runs)
      t.teardown(() => app.close())
      await test(t, { app, runs, commit, ask: (request: InjectOptions) => app.inject(request).then(verdict) })
    })
  }
}

afterUpgrade('a retry never runs again, and is replayed unless its tenant cannot be told', async (t, upgraded) => {
  const { app, runs, commit } = upgraded
  // The first release did not note the values of the headers that a response varies by.
  const refused = { ...REFUSED, ...commit === '8f4e9c3' && { publicByApiKey: '409 NOT_REPLAYABLE' } }
  for (const [name, request] of Object.entries(ANSWERED)) {
    const response = await app.inject(request)
    const kept = `released ${request.url}`.repeat(name === 'oneHostLong' ? 1000 : 1)
    if (name in refused) t.equal(verdict(response), refused[name], name)
    else t.same([response.statusCode, response.body], [201, kept], name)
  }
  for (const url of ['/streamed-form', '/key-values']) t.equal((await app.inject(form(url, 'new'))).statusCode, 201)
  t.same(runs, [])
})

afterUpgrade('no other tenant or user gets a kept response', async (t, { ask, runs }) => {
  t.equal(await ask(withHeaders(ANSWERED.twoHosts, { host: 'b.example' })), UNKNOWN)
  t.equal(await ask(withHeaders(ANSWERED.hostPattern, { host: 'b.example' })), UNKNOWN)
  t.equal(await ask(withHeaders(ANSWERED.hostBesideDefault, { host: 'other.example' })), UNKNOWN)
  t.equal(await ask(withHeaders(ANSWERED.twoTenants, { 'x-tenant': 'b' })), UNKNOWN)
  for (const request of [ANSWERED.publicByAuthorization, ANSWERED.publicByApiKey, ANSWERED.publicByAnything]) {
    t.equal(await ask(withHeaders(request, { authorization: 'bob', 'x-api-key': 'bob' })), '409 NOT_REPLAYABLE')
  }
  t.same(runs, [])
})

afterUpgrade('a record still refuses another body, and leaves other IDs free', async (t, { ask, runs }) => {
  for (const request of [ANSWERED.oneHost, ANSWERED.bigNumber]) {
    t.equal(await ask({ ...request, payload: { cents: 6 } }), '422 ID_REUSED')
  }
  t.equal(await ask({ ...ANSWERED.stream, url: '/plain' }), '422 ID_REUSED')
  t.equal(await ask(withHeaders(ANSWERED.twoHosts, { 'idempotency-key': 'new' })), '201')
  t.same(runs, ['/two-hosts'])
})

afterUpgrade('work that timed out is unknown, and work that runs is waited for', async (t, { ask, runs }) => {
  t.same([await ask(TIMED_OUT), await ask(TIMED_OUT_ON_HOST)], [UNKNOWN, UNKNOWN])
  t.equal(await ask(RUNNING_ON_HOST), '504 TIMEOUT')
  t.same(runs, [])
})

afterUpgrade('an operator settles the record of a route\'s only tenant, named or not', async (t, { app, ask }) => {
  const where = { route: 'POST /timed-out-on-host', scope: '1' }
  const named = { ...where, constraints: { host: 'a.example' } }
  for (const place of [where, named]) t.has(await app.dedupe.inspect('order-1', place), { state: 'unknown' })
  t.equal(await app.dedupe.resolve('order-1', { ...named, response: { statusCode: 202 } }), true)
  t.equal(await ask(TIMED_OUT_ON_HOST), '202')
  t.equal(await app.dedupe.forget('order-1', { ...where, route: 'POST /one-host' }), true)
  t.equal((await app.inject(ANSWERED.oneHost)).body, 'upgraded /one-host')
})

afterUpgrade('a record that several tenants could own is forgotten only as it is listed', async (t, { app, ask }) => {
  const where = { route: 'POST /two-hosts', scope: '1' }
  const listed = (await itemsOf(app.dedupe.list)).filter(({ route }) => route === where.route)
  const [{ expiresAt, attempt }] = listed
  t.strictSame(listed, [{ id: 'order-1', ...where, state: 'kept', statusCode: 201, expiresAt, attempt }])
  t.equal(await app.dedupe.forget('order-1', { ...where, constraints: { host: 'b.example' } }), false)
  t.equal(await ask(ANSWERED.twoHosts), UNKNOWN)
  t.equal(await app.dedupe.forget('order-1', where), true)
  t.equal(await ask(ANSWERED.twoHosts), '201')
})

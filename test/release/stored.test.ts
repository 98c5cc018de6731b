// One version fills Redis and dies, and only then does the other start: an upgrade, or the way back from one.
import type { FastifyInstance } from 'fastify'
import tap from 'tap'
import { ERROR, IMAGE, LONG_VALUE, ODD_KEYS, ODD_TURN, PAYMENT, POLL, UPLOAD, VALUE } from '../format/scenario.js'
import { code } from '../support/apps.js'
import { until } from '../support/until.js'
import { bothWays, Fleet, Gate, server, type Setup, type Version } from './support.js'

const DAY = '24h'
const TERMS = { hold: DAY, idleTimeout: false } as const
const OPTIONS = { locks: { ttl: DAY }, dedupe: { keep: DAY }, titleQueue: TERMS }
const KEYS = [...ODD_KEYS, ...Array.from({ length: 100 }, (_, i) => `key-${i}`)]
const REMOTE_TURN = { userId: 'ana', titleId: 'tv', data: { build: 'é', flags: [1, null] } }

const halo = (userId: string) => ({ userId, titleId: 'halo' })

const routes: Setup = async (app, { titleRoutes }) => {
  await app.register(titleRoutes, { prefix: '/titles', rateLimit: { max: 2, timeWindow: DAY } })
  app.addContentTypeParser('image/png', { parseAs: 'buffer' }, (_request, body, done) => done(null, body))
  app.post('/orders/:id/pay', { preHandler: app.dedupe.reject({ scope: () => 'ana' }) }, (_request, reply) =>
    reply.code(201).header('location', '/receipts/1').send({ paid: '12,50 €' }))
  app.put('/image', { preHandler: app.dedupe.share({ scope: 'public' }) }, (request, reply) =>
    reply.type('image/png').send(request.body))
}

async function storeLocks ({ locks }: FastifyInstance) {
  const leases = await Promise.all(KEYS.map((key) => locks.acquire(key)))
  leases.push(await locks.acquire('pool', { permits: 2 }), await locks.acquire('pool', { permits: 2 }))
  const { handle } = await locks.acquire('line')
  for (const [ahead, owner] of ['second', 'third'].entries()) {
    locks.acquire('line', { owner, wait: Infinity }).catch(() => {})
    await until(async () => (await locks.inspect('line')).waiting > ahead)
  }
  return { leases: leases.map(({ key, fence, handle }) => ({ key, fence, handle })), lineHandle: handle }
}

async function storeOutcomes (app: FastifyInstance): Promise<void> {
  await app.dedupe.run('value', () => VALUE)
  await app.dedupe.run('long "value" 🔑', () => LONG_VALUE)
  await app.dedupe.run('function', () => () => {})
  await app.dedupe.run('error', () => Promise.reject(Object.assign(new Error(), ERROR))).catch(() => {})
  for (const [id, ttl] of [['running', DAY], ['died', '1s']]) {
    const gate = new Gate()
    void app.dedupe.run(id, () => gate.pass(), { ttl })
    await gate.reached
  }
  for (const request of [PAYMENT, UPLOAD]) await app.inject(request)
}

async function storeTurns (app: FastifyInstance) {
  for (const turn of [halo('ana'), halo('zed'), halo('gone'), halo('bob'), ODD_TURN]) await app.titleQueue.request(turn)
  await app.titleQueue.kick(halo('gone'))
  await app.createTitleQueue('remote', { ...TERMS, prepare: 'remote' }).request(REMOTE_TURN)
  const paused = app.createTitleQueue('paused: é', TERMS)
  await paused.pause()
  await paused.request(halo('ana'))
  return { holders: await holdersOf(app), line: await app.titleQueue.line('halo') }
}

async function holdersOf ({ titleQueue }: FastifyInstance) {
  const { titles } = await titleQueue.list()
  return titles.flatMap(({ holders }) => holders.map(({ userId, fence, expiresAt }) => ({ userId, fence, expiresAt })))
}

async function fillAndDie (fleet: Fleet, version: Version) {
  const { app, die } = await fleet.startMortal(version, OPTIONS, routes)
  await storeOutcomes(app)
  await app.inject(POLL)
  const { resetAt } = await app.quotas.take('export', { limit: 10, window: DAY, cost: 7 })
  const facts = { resetAt, ...await storeLocks(app), ...await storeTurns(app) }
  await die()
  return facts
}

bothWays('all that one version stored opens in the other', async (t, fleet, a, b) => {
  const facts = await fillAndDie(fleet, a)
  const app = await fleet.start(b, OPTIONS, routes)

  await t.test('locks', async (t) => {
    const found = await Promise.all(facts.leases.map(({ handle }) => app.locks.restore(handle)))
    t.strictSame(found.map((lease) => ({ key: lease?.key, fence: lease?.fence, handle: lease?.handle })), facts.leases)
    const taken = await Promise.all([...KEYS, 'pool'].map((key) => app.locks.tryAcquire(key, { permits: 3 })))
    t.strictSame(taken.filter((lease) => lease !== null), [])
    t.equal(await (await app.locks.restore(facts.lineHandle))?.release(), true)
    t.has(await app.locks.inspect('line'), { holders: [{ owner: 'second' }], waiting: 1 })
  })

  await t.test('outcomes', async (t) => {
    const run = (id: string, options = {}) => app.dedupe.run<unknown>(id, () => 'ran again', options)
    t.strictSame([await run('value'), await run('long "value" 🔑')], [VALUE, LONG_VALUE])
    await t.rejects(run('error'), ERROR)
    await t.rejects(run('function'), code('NOT_REPLAYABLE'))
    await t.rejects(run('running'), code('DUPLICATE'))
    await t.rejects(run('died', { onDuplicate: 'share' }), code('OUTCOME_UNKNOWN'))

    const [payment, image] = [await app.inject(PAYMENT), await app.inject(UPLOAD)]
    t.strictSame([payment.statusCode, payment.body, image.rawPayload], [201, '{"paid":"12,50 €"}', IMAGE])
    t.has(payment.headers, { 'idempotent-replayed': 'true', location: '/receipts/1' })
    t.has(image.headers, { 'idempotent-replayed': 'true', 'content-type': 'image/png' })
  })

  await t.test('windows', async (t) => {
    const use = await app.quotas.take('export', { limit: 10, window: DAY })
    t.has(use, { allowed: true, remaining: 2, resetAt: facts.resetAt })
    t.strictSame([(await app.inject(POLL)).statusCode, (await app.inject(POLL)).statusCode], [200, 429])
  })

  await t.test('turns', async (t) => {
    t.strictSame([await holdersOf(app), await app.titleQueue.line('halo')], [facts.holders, facts.line])
    t.has(await app.titleQueue.check(halo('gone')), { status: 'none', reason: 'kicked' })
    await app.titleQueue.release(halo('ana'))
    t.has(await app.titleQueue.check(halo('bob')), { status: 'waiting', position: 1, currentHolder: 'zed' })
    t.has(await app.createTitleQueue('paused: é', TERMS).list(), { paused: true, titles: [{ waiting: 1 }] })

    const prepared: unknown[] = []
    const remote = app.createTitleQueue('remote', { prepare: (turn) => void prepared.push(turn) })
    t.has(await remote.check({ userId: 'ana', titleId: 'tv' }, { wait: '20s' }), { status: 'granted' })
    t.strictSame(prepared, [{ ...REMOTE_TURN, attempt: 1 }])
  })
})

void tap.test('for the same calls, the current code writes every key of the release with the same type', async (t) => {
  const redis = server.client()
  async function keysOf (version: Version): Promise<string[]> {
    const fleet = new Fleet(t)
    await fillAndDie(fleet, version)
    // Which tags get a receipt or a fence counter depends on how the calls fell into batches.
    const keys = (await redis.keys(`${fleet.namespace}:*`)).filter((key) => !/\}:(receipt:|fence$)/.test(key))
    return Promise.all(keys.map(async (key) => `${key.slice(fleet.namespace.length)} ${await redis.type(key)}`))
  }
  const [released, current] = [await keysOf('release'), await keysOf('current')]
  t.ok(released.length > KEYS.length)
  t.strictSame(released.filter((key) => !current.includes(key)), [])
})

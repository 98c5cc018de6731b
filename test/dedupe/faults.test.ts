import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import Fastify, { type FastifyInstance } from 'fastify'
import tap, { type Test } from 'tap'
import coordination, { type CoordinationOptions } from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { startProcess } from '../support/processes.js'
import { type RedisProxy, startProxy } from '../support/proxy.js'
import { startRedis } from '../support/redis.js'
import { code, duplicatesWait, Gate, post, until, verdict, waits } from './helpers.js'

tap.setTimeout(120_000)
const server = await startRedis()
tap.teardown(server.stop)

const share = { onDuplicate: 'share' } as const

async function instance (t: Test, options: CoordinationOptions): Promise<FastifyInstance> {
  const app = Fastify()
  t.teardown(() => app.close())
  await app.register(coordination, { redis: server.url, ...options })
  return app
}

/** Two instances, of which `far` reaches Redis through the proxy. Redis knows the script by then. */
async function pair (
  t: Test,
  options: CoordinationOptions = {}
): Promise<{ near: FastifyInstance, far: FastifyInstance, proxy: RedisProxy }> {
  const proxy = await startProxy(server)
  t.teardown(() => proxy.stop())
  const shared = { namespace: randomUUID(), ...options }
  const [near, far] = [await instance(t, shared), await instance(t, { ...shared, redis: proxy.url })]
  await far.dedupe.run('warm-up', ignore)
  proxy.scriptCalls = 0
  return { near, far, proxy }
}

tap.test('when the instance is killed one duplicate takes over, and with keep alone none does', async (t) => {
  const worker = await startProcess(t, new URL('worker.ts', import.meta.url), { REDIS_URL: server.url })
  const runs: string[] = []
  const apps = [await instance(t, {}), await instance(t, {})]
  const urls = ['/webhook', '/pay']
  for (const url of urls) {
    for (const app of apps)
      app.post(
        url,
        { preHandler: app.dedupe.share({ scope: 'public', keep: '1h', rerun: url === '/webhook' }) },
        async () => runs.push(url)
      )
    fetch(worker.url + url, {
      method: 'POST',
      headers: { 'idempotency-key': 'id', 'content-type': 'application/json' },
      body: '{}'
    }).catch(ignore)
    await worker.message((started) => started === url)
  }
  const answers = urls.flatMap((url) => [...apps, ...apps].map((app) => post(app, 'id', { url })))
  for (const app of apps) await waits(app, 6)
  t.same(runs, [])
  await worker.kill()
  t.same((await Promise.all(answers)).map(verdict), [...Array(4).fill('200'), ...Array(4).fill('409 OUTCOME_UNKNOWN')])
  t.same(runs, ['/webhook'])
})

tap.test('when the reply to a claim is lost, that request still runs the handler', async (t) => {
  const { far, proxy } = await pair(t)
  let runs = 0
  far.post('/', { preHandler: far.dedupe.reject({ scope: 'public', keep: '1h' }) }, async () => ++runs)
  await far.ready()
  const lost = proxy.loseNextReply()
  t.equal((await post(far, 'id')).body, '1')
  await lost
})

tap.test('a waiter whose message is lost still gets the outcome, and one who came after it does not', async (t) => {
  const { near, far, proxy } = await pair(t, { dedupe: { ttl: '2s' } })
  const gate = new Gate()
  const first = near.dedupe.run('id', gate.pass)
  await gate.entered()
  const waiter = far.dedupe.run('id', gate.pass, share)
  await duplicatesWait(far, near, 1)
  proxy.loseMessages()
  gate.open()
  await first
  await new Promise((resolve) => setTimeout(resolve, 500))
  t.same(await Promise.all([waiter, far.dedupe.run('id', gate.pass, share)]), [1, 2])
  t.ok(proxy.lostMessages > 0)
})

tap.test('a fresh ID costs two calls, and 10,000 duplicates cost two more', async (t) => {
  const { near, far, proxy } = await pair(t, { dedupe: { maxWaiters: 10_000, ttl: '10m' } })
  await far.dedupe.run('fresh', ignore, { keep: '1h' })
  t.equal(proxy.scriptCalls, 2)

  const gate = new Gate()
  const first = near.dedupe.run('id', gate.pass)
  await gate.entered()
  const duplicates: Promise<number>[] = []
  while (duplicates.length < 10_000) {
    for (let i = 0; i < 500; i++) duplicates.push(far.dedupe.run('id', gate.pass, share))
    await duplicatesWait(far, near, duplicates.length)
  }
  gate.open()
  t.same(new Set(await Promise.all([first, ...duplicates])), new Set([1]))
  t.equal(proxy.scriptCalls, 4)
})

tap.test('with Redis silent nothing runs, unless skipOnError, and the ID is free afterwards', async (t) => {
  const { far, proxy } = await pair(t, { storeTimeout: 500, dedupe: { scope: 'public', keep: '1h' } })
  let runs = 0
  far.post('/', { preHandler: far.dedupe.reject() }, async () => ++runs)
  far.post('/skip', { preHandler: far.dedupe.reject({ skipOnError: true }) }, async ({ dedupe }) => dedupe?.id)
  proxy.blackHole()
  const [refused, skipped] = await Promise.all([post(far, 'id'), post(far, 'id', { url: '/skip' })])
  t.same(
    [verdict(refused), refused.headers['retry-after'], skipped.body, runs],
    ['503 STORE_UNAVAILABLE', '1', 'id', 0]
  )
  proxy.restore()
  await until(async () => (await post(far, 'id')).statusCode === 200)
  t.equal(runs, 1)
})

tap.test('a claim that was granted but never confirmed is given back', async (t) => {
  const { near, far, proxy } = await pair(t, { storeTimeout: 500, dedupe: { keep: '1h' } })
  const lost = proxy.loseNextReply().then(() => proxy.blackHole())
  await t.rejects(far.dedupe.run('id', ignore), code('STORE_UNAVAILABLE'))
  await lost
  proxy.restore()
  t.equal(await until(() => near.dedupe.run('id', () => 'ran').catch(ignore)), 'ran')
})

tap.test('work that loses its claim is told, and its outcome is stored once Redis is back', async (t) => {
  const { near, far, proxy } = await pair(t, { storeTimeout: 500, dedupe: { keep: '1h', ttl: 500 } })
  const result = await far.dedupe.run('id', async ({ signal }) => {
    proxy.blackHole()
    await once(signal, 'abort')
    t.match(signal.reason, code('LOCK_LOST'))
    return 'charged'
  })
  t.equal(result, 'charged')
  await t.rejects(near.dedupe.run('id', ignore), code('OUTCOME_UNKNOWN'))
  proxy.restore()
  t.equal(await until(() => near.dedupe.run('id', () => 'charged twice').catch(ignore)), 'charged')
})

tap.test('the outcome of work that lost its claim leaves the next claim alone', async (t) => {
  const { near, far, proxy } = await pair(t, { dedupe: { keep: '1h', rerun: true } })
  const gate = new Gate()
  let successor: Promise<number> | undefined
  await far.dedupe.run('id', async () => {
    proxy.blackHole()
    successor = near.dedupe.run('id', gate.pass, share)
    await gate.entered()
    proxy.restore()
    return 'stale'
  }, { ttl: 500 })
  await t.rejects(far.dedupe.run('id', ignore), code('DUPLICATE'))
  gate.open()
  t.same([await successor, await far.dedupe.run('id', ignore)], [1, 1])
})

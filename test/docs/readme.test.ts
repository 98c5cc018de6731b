import type { FastifyInstance } from 'fastify'
import t from 'tap'
import { startRedis } from '../support/redis.js'
import { readPage, samplesOf, sampleWith } from './pages.js'
import { runSample } from './run-sample.js'

/**
 * Runs the README's samples in order, as the one app that they are. Only the address of Redis is changed. The set-up
 * for PostgreSQL takes the place of the first sample, so postgres.test.ts runs that one.
 */
async function runReadme (url: string, standIns: object): Promise<FastifyInstance> {
  const setUp = sampleWith('README.md', 'fastifyPostgres')
  const samples = samplesOf(readPage('README.md')).map(({ code }) => code).filter((code) => code !== setUp)
  const code = samples.join('\n').replace(/rediss?:\/\/[^']+/g, url)
  return (await runSample(`${code}\nexport { app }`, standIns)).app
}

t.test('the README\'s samples do what it says', async (t) => {
  const server = await startRedis()
  const sales = []
  const assigned = []
  let charges = 0
  const app = await runReadme(server.url, {
    sku: 'mug',
    stock: {
      sell: async (sku, { fence, signal }) =>
        sales.push([sku, fence > 0, signal.aborted, (await server.client().keys('*:lock:stock:mug')).length])
    },
    pay: async () => ({ charge: ++charges }),
    scan: async () => ({}),
    device: { assign: async ({ userId }) => assigned.push(userId) }
  })
  t.teardown(() => app.close().finally(() => server.stop()))
  app.addHook('onRequest', async (request) => { request.user = { id: request.headers['x-user'] } })
  const post = (user, url, payload = {}) =>
    app.inject({ method: 'POST', url, payload, headers: { 'x-user': user, 'idempotency-key': 'one' } })
  const access = async (user, wait) =>
    (await app.inject({ url: `/check-access?titleId=A&wait=${wait}`, headers: { 'x-user': user } })).json()

  t.same(sales, [['mug', true, false, 1]], 'the sale runs under a lock in Redis')
  t.same((await app.locks.inspect('stock:mug')).holders, [], 'which is then released')

  const payments = [
    ...(await Promise.all([post('ada', '/pay'), post('ada', '/pay')])),
    await post('ada', '/pay'),
    await post('bo', '/pay')
  ]
  t.same(
    payments.map((response) => response.json().charge),
    [1, 1, 1, 2],
    'a duplicate and a retry get the first charge, and another user does not'
  )

  const scans = []
  for (const user of ['ada', 'ada', 'ada', 'ada', 'bo']) scans.push((await post(user, '/scan')).statusCode)
  t.same(scans, [200, 200, 200, 429, 200], 'each user has three scans')

  for (const user of ['ada', 'bo']) await post(user, '/request-title', { titleId: 'A' })
  t.match(await access('ada', '20s'), { status: 'granted' }, 'the first user gets the title')
  t.match(await access('bo', '1ms'), { status: 'waiting', position: 1 }, 'the second waits')
  await post('ada', '/abort-title', { titleId: 'A' })
  t.match(await access('bo', '20s'), { status: 'granted' }, 'and gets it next')
  t.same(assigned, ['ada', 'bo'], 'the device is prepared for each hold')
})

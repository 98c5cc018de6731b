import t from 'tap'
import { createMemoryStore } from '../../index.js'
import { code, startApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'

const stores = {
  memory: async () => ({ store: createMemoryStore({ maxBytes: 50e6 }) }),
  async redis (t) {
    const server = await startRedis(['--maxmemory', '50mb'])
    t.teardown(server.stop)
    return { redis: server.url }
  }
}

for (const [name, storeOf] of Object.entries(stores)) {
  for (const [instances, atOnce] of [[1, 1], [1, 100], [4, 8]]) {
    t.test(`${name}: only the user who fills the store is refused (${instances} by ${atOnce})`, async (t) => {
      const options = await storeOf(t)
      const runs = new Map()
      const apps = await Promise.all(Array.from({ length: instances }, () => startApp(t, options, (app) => {
        const preHandler = app.dedupe.idempotent({ scope: ({ headers }) => headers['x-user'] })
        app.post('/export', { preHandler }, async ({ dedupe }) => {
          runs.set(dedupe.id, (runs.get(dedupe.id) ?? 0) + 1)
          return 'x'.repeat(900_000)
        })
      })))
      const send = (user, n) => apps[n % instances].inject({
        method: 'POST', url: '/export', headers: { 'x-user': user, 'idempotency-key': `${user}-${n}` }
      })

      let last
      for (let sent = 0; sent < 200; sent += atOnce) {
        last = await Promise.all(Array.from({ length: atOnce }, (_, n) => send('eve', sent + n)))
      }
      for (const response of last.slice(-instances)) t.has(response.json(), code('STORE_UNAVAILABLE'))
      t.ok(runs.size >= 25, `she first got ${runs.size} answers, which is most of the store`)

      const [app] = apps
      t.equal((await send('ada', 0)).statusCode, 200)
      t.equal((await send('ada', 0)).body.length, 900_000, 'another user\'s large answer is kept')
      t.has(await app.quotas.take('k', { limit: 1, window: '1m' }), { allowed: true })
      t.ok(await app.locks.tryAcquire('k'))
      t.equal((await send('eve', 0)).headers['idempotent-replayed'], 'true', 'she still gets what she has')
      for (let n = 0; n < 200; n++) if (runs.has(`eve-${n}`)) await send('eve', n)
      t.same(new Set(runs.values()), new Set([1]), 'nothing ran twice')
    })
  }
}

t.test('a party is served again once its outcomes have expired', async (t) => {
  const app = await startApp(t, { store: createMemoryStore({ maxBytes: 1e6 }) })
  const run = (id) => app.dedupe.run(id, () => 'x'.repeat(100_000), { keep: 300 })
  await t.rejects((async () => { for (let id = 0; id < 20; id++) await run(id) })(), code('STORE_UNAVAILABLE'))
  t.match((await app.coordination.health()).problems, [/running out of room, so dedupe.run/])
  t.equal(await app.dedupe.run('not kept', () => 'ran'), 'ran')
  await new Promise((resolve) => setTimeout(resolve, 350))
  await t.resolves(run('later'))
})

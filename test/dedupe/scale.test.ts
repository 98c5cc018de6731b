import { setImmediate as nextPass } from 'node:timers/promises'
import tap from 'tap'
import { startApp } from '../support/apps.js'
import { startProxy } from '../support/proxy.js'
import { startRedis } from '../support/redis.js'
import { duplicatesWait, Gate, post } from './helpers.js'

const EACH = 5000

tap.setTimeout(120_000)

tap.test('a stream of 10,000 duplicates costs each instance a few Redis calls', { timeout: 120_000 }, async (t) => {
  const server = await startRedis()
  const gate = new Gate()
  const [worker, other] = await Promise.all([0, 1].map(async (index) => {
    const proxy = await startProxy(server)
    // The long ttl keeps renewals, which go by time and not by duplicates, out of the count.
    const app = await startApp(t, { redis: proxy.url, dedupe: { ttl: '10m', maxWaiters: EACH } }, (app) => {
      app.post('/', { preHandler: app.dedupe.share({ scope: 'public' }) }, gate.pass)
    })
    await app.dedupe.run(`loads the script ${index}`, () => {})
    return { app, proxy }
  }))
  if (worker === undefined || other === undefined) throw new Error('Two instances were started')
  t.teardown(() =>
    Promise.all([worker, other].map(({ app, proxy }) => app.close().then(() => proxy.stop()))).then(server.stop)
  )
  worker.proxy.commands = other.proxy.commands = 0

  const answers = [post(worker.app, 'id')]
  await gate.entered()
  for (let sent = 1; sent <= EACH; sent++) {
    answers.push(post(worker.app, 'id'), post(other.app, 'id'))
    if (sent % 10 === 0) await nextPass()
  }
  await duplicatesWait(worker.app, worker.app, EACH)
  await duplicatesWait(other.app, worker.app, EACH)
  gate.open()

  t.strictSame(
    new Set((await Promise.all(answers)).map(({ statusCode, body }) => `${statusCode} ${body}`)),
    new Set(['200 1'])
  )
  t.equal(gate.runs, 1)
  // A claim and two reports, or a claim and a fetch. The rest is room for the subscription's keep-alive.
  for (const { proxy } of [worker, other])
    t.ok(proxy.commands >= 2 && proxy.commands <= 8, `${proxy.commands} commands`)
})

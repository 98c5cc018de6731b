import t from 'tap'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { get, post, startExample } from './support.js'

t.setTimeout(180_000)
const server = await startRedis()
t.teardown(server.stop)
const apps = await Promise.all([0, 1, 2].map(() => startExample(t, { REDIS_URL: server.url })))
const hasLed = (app) => app.output.includes(`Process ${app.child.pid} leads`)
const times = (count, call) => Promise.all(Array.from({ length: count }, (_, i) => call(apps[i % 3], i)))

t.test('the pool runs three renders at once', async (t) => {
  const answers = await times(9, (app) => post(app, '/render'))
  t.equal(Math.max(...answers.map(({ body }) => body.running)), 3)
})

t.test('readers share the catalogue, and a writer has it alone', async (t) => {
  const reads = times(6, (app) => get(app, '/catalogue'))
  t.same(await (await fetch(`${apps[0].url}/catalogue`, { method: 'PUT' })).json(), { holders: 1 })
  t.ok((await reads).some(({ body }) => body.holders > 1))
})

t.test('when the leader is killed or stopped, another leads', async (t) => {
  for (const end of ['kill', 'stop', undefined]) {
    const running = apps.filter((app) => app.running)
    const leader = await until(async () => {
      const { body } = await get(running[0], '/leader')
      return running.find((app) => body.leader === `process ${app.child.pid}` && hasLed(app))
    })
    t.same(running.filter((app) => hasLed(app)).map((app) => app.port), [leader.port])
    await leader[end]?.()
  }
})

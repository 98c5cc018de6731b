import t from 'tap'
import { startApp } from '../support/apps.js'
import { startProcess } from '../support/processes.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

t.setTimeout(120_000)

for (const fault of ['thaw', 'freeze', 'kill']) {
  t.test(`a closed app leaves no timer or socket when Redis gets "${fault}"`, async (t) => {
    const server = await startRedis()
    t.teardown(server.stop)
    const observer = await startApp(t, { redis: server.url, storeTimeout: 500 })
    const app = await startProcess(t, new URL('./closing-app.ts', import.meta.url), { REDIS_URL: server.url })
    const response = fetch(app.url)
    await until(async () => (await observer.locks.inspect('k')).waiting === 1)
    await server[fault]()
    app.send('close')
    t.match(await (await response).json(), { statusCode: 503, code: 'FST_COORD_CLOSING' })
    await until(() => !app.running)
    t.equal(app.child.exitCode, 0, app.output)
  })
}

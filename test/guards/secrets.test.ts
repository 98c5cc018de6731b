// A key often names a user, so a refusal shows it to the log and never to the caller.
import tap from 'tap'
import { ignore } from '../../core/common/promises.js'
import coordination, { redlockPlugin } from '../../index.js'
import { loggingApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

const KEY = 'wallet:ada@example.com'
const key = () => KEY
const served = async () => 'served'
const quota = { limit: 1, window: '1h' }

const servers = await Promise.all([startRedis(), startRedis(), startRedis()])
tap.teardown(() => Promise.all(servers.map((server) => server.stop())))

/** Each prepares the app, and gives the options of a route that is then refused with the code before the colon. */
const refusals = {
  async 'LOCK_BUSY: a guard' ({ locks }) {
    await locks.acquire(KEY)
    return { preHandler: locks.guard({ key }), handler: served }
  },

  async 'LOCK_BUSY: several keys' ({ locks }) {
    await locks.acquire(KEY)
    return { handler: () => locks.run([KEY, 'other'], served, { wait: 0 }) }
  },

  async 'LOCK_BUSY: a Redlock' ({ redlock }) {
    await redlock.acquire(KEY)
    return { preHandler: redlock.guard({ key }), handler: served }
  },

  async 'LOCK_LOST: a run' ({ locks }) {
    return { handler: () => locks.run(KEY, ({ signal }) => until(() => signal.aborted), { maxHold: 20 }) }
  },

  async 'LOCK_LOST: an extension' ({ locks }) {
    const lease = await locks.acquire(KEY)
    await lease.release()
    return { handler: () => lease.extend() }
  },

  async 'TOO_MANY_WAITERS: a lock' ({ locks }) {
    await locks.acquire(KEY)
    locks.acquire(KEY).catch(ignore)
    await until(async () => (await locks.inspect(KEY)).waiting === 1)
    return { preHandler: locks.guard({ key, wait: '1h' }), handler: served }
  },

  async 'TOO_MANY_WAITERS: a quota' ({ quotas }) {
    await quotas.take(KEY, quota)
    await Promise.race([1, 2, 3].map(() => quotas.take(KEY, { ...quota, wait: '9h' }).catch(ignore)))
    return { preHandler: quotas.guard({ key, ...quota, wait: '9h' }), handler: served }
  },

  async 'INVALID_OPTION: too many budgets' ({ quotas }) {
    for (let budget = 0; budget < 64; budget++) await quotas.take(KEY, { limits: { [`b${budget}`]: quota } })
    return { handler: () => quotas.take(KEY, { limits: { more: quota } }) }
  }
}

for (const [kind, redis] of [['memory', false], ['redis', servers[0].url]]) {
  for (const [index, [name, prepare]] of Object.entries(refusals).entries()) {
    tap.test(`${kind}: ${name} keeps its key out of the response, and puts it in the log`, async (t) => {
      const { app, logs } = loggingApp(t)
      const namespace = `${kind}-${index}`
      await app.register(coordination, { redis, namespace, locks: { maxWaiters: 1 } })
      await app.register(redlockPlugin, { servers: servers.map(({ url }) => url), namespace })
      const response = await app.get('/', await prepare(app)).inject('/')

      t.equal(response.json().code, `FST_COORD_${name.split(':')[0]}`)
      t.notMatch(JSON.stringify([response.headers, response.body]), /wallet|ada@/)
      t.match(JSON.stringify(logs.filter(({ err }) => err !== undefined)), KEY)
    })
  }
}

import fastifyRedis from '@fastify/redis'
import tap from 'tap'
import coordination, {
  adminRoutes, dedupePlugin, lockPlugin, redlockPlugin, storePlugin, titleAdminRoutes, titleQueuePlugin, titleRoutes
} from '../../index.js'
import { code, loggingApp } from '../support/apps.js'
import { startRedis } from '../support/redis.js'

const server = await startRedis()
tap.teardown(server.stop)

const authorize = () => true
const invalid = (message: RegExp) => ({ ...code('INVALID_OPTION'), message })

tap.test('a name that looks like a mistake for one of ours stops the boot, and gives the right one', async (t) => {
  const meant = {
    nameSpace: 'namespace',
    name_space: 'namespace',
    namepsace: 'namespace',
    lock: 'locks',
    dedup: 'dedupe',
    titleQueues: 'titleQueue',
    'title-queue': 'titleQueue',
    replica: 'replicas',
    storeTimeoutMs: 'storeTimeout',
    Redis: 'redis'
  }
  for (const [name, right] of Object.entries(meant)) {
    const { app } = loggingApp(t)
    app.register(coordination, { redis: false, [name]: 1 })
    await t.rejects(app.ready(), invalid(new RegExp(`"${name}".*Write "${right}"`)), name)
  }
})

tap.test('a Redis under another name is not passed over for memory, or for that of @fastify/redis', async (t) => {
  for (const name of ['redisUrl', 'REDIS_URL', 'redisURI', 'redisClient', 'redisOptions', 'redisHost']) {
    for (const hasOwnRedis of [false, true]) {
      const { app } = loggingApp(t)
      if (hasOwnRedis) app.register(fastifyRedis, { client: server.client() })
      app.register(coordination, { [name]: server.url })
      await t.rejects(app.ready(), invalid(new RegExp(`"${name}".*Write "redis"`)), name)
    }
  }
})

tap.test('an option at the wrong level says where it belongs', async (t) => {
  const advice = {
    hold: /`titleQueue: \{ hold \}`/,
    keep: /`dedupe: \{ keep \}`/,
    ttl: /`locks: \{ ttl \}`/,
    keyPrefix: /"namespace"/,
    quotas: /app\.quotas\.take/,
    redlock: /redlockPlugin/
  }
  for (const [name, message] of Object.entries(advice)) {
    const { app } = loggingApp(t)
    await t.rejects(app.register(coordination, { redis: false, [name]: '1s' }).ready(), invalid(message), name)
  }
})

tap.test('every plugin refuses a mistake for one of its own names', async (t) => {
  const mistakes = [
    [storePlugin, { redis: false, nameSpace: 'x' }, /"namespace"/],
    [lockPlugin, { ttlMs: 5 }, /"ttl"/],
    [dedupePlugin, { scopes: 'public' }, /"scope"/],
    [titleQueuePlugin, { title: ['A'] }, /"titles"/],
    [redlockPlugin, { servers: [server.url], maxhold: 5 }, /"maxHold"/],
    [titleRoutes, { user: 'trusted', ratelimit: false }, /"rateLimit"/],
    [titleRoutes, { user: 'trusted', hold: '5s' }, /"hold" belongs to the queue/],
    [titleRoutes, { user: 'trusted', authorize }, /"authorize" would protect nothing/],
    [titleRoutes, { user: 'trusted', preHandler: authorize }, /addHook\('preHandler'/],
    [adminRoutes, { authorize, queue: [] }, /"queues"/],
    [adminRoutes, { authorize, onRequest: authorize }, /addHook\('onRequest'/],
    [titleAdminRoutes, { authorize, openAPI: true }, /"openapi"/]
  ]
  for (const [plugin, options, message] of mistakes) {
    const { app } = loggingApp(t)
    await app.register(coordination, { redis: false })
    await t.rejects(app.register(async (scope) => scope.register(plugin, options)).ready(), invalid(message))
  }
})

tap.test('what Fastify, its loaders and other plugins put among the options passes in silence', async (t) => {
  const shared = {
    prefix: '/api',
    logLevel: 'warn',
    name: 'x',
    dependencies: [],
    encapsulate: false,
    logger: true,
    keepAliveTimeout: 1,
    requestIdHeader: 'x',
    connectionTimeout: 1,
    pluginTimeout: 1,
    databaseUrl: 'x',
    host: 'x',
    port: 1,
    ip: 'x',
    mocks: [],
    config: {},
    toString: 1,
    redisUrl: 'for the cache, since "redis" is given too'
  }
  const { app, logs } = loggingApp(t)
  await app.register(coordination, { ...shared, redis: false })
  await app.register(titleRoutes, { ...shared, user: 'trusted' })
  await app.register(adminRoutes, { ...shared, authorize, prefix: '/admin' })
  await app.register(async (scope) => {
    for (const plugin of [lockPlugin, dedupePlugin, titleQueuePlugin]) await scope.register(plugin, shared)
  }).ready()
  t.strictSame(logs, [])
})

import tap from 'tap'
import coordination, {
  dedupePlugin,
  lockPlugin,
  quotaPlugin,
  storePlugin,
  titleAdminRoutes,
  titleQueuePlugin,
  titleRoutes
} from '../../index.js'
import { code, loggingApp } from '../support/apps.js'

for (const [name, plugin] of Object.entries({ lockPlugin, dedupePlugin, quotaPlugin, titleQueuePlugin })) {
  tap.test(`${name} before the store says what to register first`, async (t) => {
    const { app } = loggingApp(t)
    app.register(plugin).register(storePlugin, { redis: false })
    await t.rejects(app.ready(), {
      ...code('INVALID_OPTION'),
      message: new RegExp(`${name} needs the store.*await app.register\\(storePlugin`)
    })
  })
}

for (const [name, plugin, options] of [
  ['titleRoutes', titleRoutes, { user: 'trusted' }],
  ['titleAdminRoutes', titleAdminRoutes, { authorize: () => true }]
] as const) {
  tap.test(`${name} with the plugin out of its scope says what to register first`, async (t) => {
    const { app } = loggingApp(t)
    app.register(async (scope) => scope.register(coordination, { redis: false })).register(plugin, options)
    await t.rejects(app.ready(), {
      ...code('INVALID_OPTION'),
      message: /Register the default plugin or titleQueuePlugin before them/
    })
  })
}

tap.test('a guard that is given a request of another making lets nobody in, and says why', async (t) => {
  const { app } = loggingApp(t)
  await app.register(coordination, { redis: false })
  const [guard, request] = [app.locks.guard({ key: () => 'key' }), {}]
  t.throws(() => guard(request, { request }, () => t.fail('it was let in')), {
    ...code('INVALID_OPTION'),
    message: /cannot see when the work of this request ends/
  })
})

tap.test('plugins that are registered in order need no await between them', async (t) => {
  const { app } = loggingApp(t)
  app.register(coordination, { redis: false }).register(titleRoutes, { user: 'trusted' })
  t.equal((await app.inject('/check-access?userId=u&titleId=A')).statusCode, 200)
})

for (const name of ['dedupe', 'leases']) {
  tap.test(`an app that has a request.${name} of its own does not boot`, async (t) => {
    const { app } = loggingApp(t)
    app.decorateRequest(name, null).register(coordination, { redis: false })
    await t.rejects(app.ready(), { code: 'FST_ERR_DEC_ALREADY_PRESENT' })
  })
}

tap.test('a URL whose database is not a number is refused', async (t) => {
  const { app } = loggingApp(t)
  app.register(coordination, { redis: 'redis://127.0.0.1:0/shop' })
  await t.rejects(app.ready(), { ...code('INVALID_OPTION'), message: /a number for the database/ })
})

// What a hurried user gets wrong must not pass in silence.
import { setImmediate as nextPass } from 'node:timers/promises'
import t from 'tap'
import { guards, site } from './support.js'

const warnings: string[] = []
process.removeAllListeners('warning').on('warning', ({ message }) => warnings.push(message))

async function warningsOf (act: () => unknown): Promise<string[]> {
  await act()
  await nextPass()
  return warnings.splice(0)
}

const makers = {
  idempotent: (app) => app.dedupe.idempotent({ scope: 'public' }),
  quota: guards.quota,
  lock: guards.lock
}

for (const [kind, make] of Object.entries(makers)) {
  t.test(`${kind}: a guard that is awaited, or added as a hook with a payload, lets nobody in`, async (t) => {
    const { app, call } = await site(t)
    const guard = make(app)
    let runs = 0
    const handler = async () => ++runs
    app.post('/awaited', { preHandler: async (request, reply) => { await guard(request, reply) } }, handler)
    await app.register(async (scope) => scope.addHook('preParsing', guard).post('/parsing', handler))
    for (const url of ['/awaited', '/parsing'])
      t.match(await call({ url }), { statusCode: 500, body: /cannot be awaited/ })
    t.equal(runs, 0)
  })

  t.test(`${kind}: a route is refused if its guard is where it guards nothing`, async (t) => {
    const { app } = await site(t)
    const guard = make(app)
    const declare = (options, url = '/') => () => app.post(url, options, async () => 'done')
    const wrong = ['onResponse', 'onSend', 'preParsing', 'prehandler', 'preHandlers', 'pre_handler', 'pre-handler']
    for (const name of wrong)
      t.throws(declare({ [name]: [guard] }), { message: `POST / has a guard in "${name}"` })
    t.throws(declare({ config: { preHandler: guard } }), { message: 'has a guard in "config.preHandler"' })
    for (const name of ['onRequest', 'preValidation', 'preHandler'])
      t.doesNotThrow(declare({ [name]: guard }, `/${name}`))
    t.doesNotThrow(declare({ config: { guard }, onResponse: async () => {} }, '/own'))
  })
}

t.test('the way that the error offers guards some requests only', async (t) => {
  const { app, call } = await site(t)
  const guard = app.quotas.guard({ key: () => 'key', limit: 1, window: '1h' })
  const preHandler = (request, reply, done) => request.headers.free ? done() : guard(request, reply, done)
  app.post('/', { preHandler }, async () => 'done')
  const answers = [await call(), await call({ headers: { free: 'yes' } }), await call()]
  t.same(answers.map(({ statusCode }) => statusCode), [200, 200, 429])
})

t.test('a number that looks like seconds is reported once, and stays milliseconds', async (t) => {
  const { app } = await site(t)
  const useAll = async (name, time) => {
    await app.quotas.guard({ key: () => name, limit: 1, window: time, blockFor: time })
    await app.quotas.take(name, { limits: { [name]: { limit: 1, window: time } } })
    await app.dedupe.run(name, () => 1, { keep: time })
    app.createTitleQueue(name, { hold: time, holderIdleTimeout: time })
  }
  t.same(await warningsOf(() => useAll('text', '900ms')), [])
  t.same(await warningsOf(() => useAll('round', 1500)), [])
  t.same(await warningsOf(() => useAll('short', 250)), [])
  const reported = await warningsOf(() => useAll('seconds', 900))
  t.same(reported.map((text) => /"(\w+)" is 900 milliseconds. For seconds write '900s'/.exec(text)?.[1]),
    ['window', 'blockFor', 'keep', 'hold', 'holderIdleTimeout'])
  t.same(await warningsOf(() => useAll('again', 30)), [])
  t.match(await warningsOf(() => app.createTitleQueue('from text', { cooldown: '900' })), [/"cooldown" is 900 milli/])
  t.ok((await app.quotas.take('key', { limit: 1, window: 3600 })).resetAt <= Date.now() + 3700)
})

t.test('a scope that lacks its value is reported once, and stays text', async (t) => {
  const { app, call } = await site(t)
  const preHandler = app.dedupe.idempotent({ scope: (request) => `user:${request.headers.user}` })
  app.post('/', { preHandler }, async () => 'done')
  t.same(await warningsOf(() => call({ headers: { user: 'undefinedly' } })), [])
  t.match(await warningsOf(call), [/The scope contains "undefined"/])
  t.same(await warningsOf(async () => t.equal((await call({ id: 'next' })).body, 'done')), [])
  t.match(await warningsOf(() => app.locks.run(`user:${Promise.resolve(1)}`, () => 1)), [/"\[object Promise]"/])
})

t.test('users whose scopes lack their value never get each other\'s response', async (t) => {
  const { app, call } = await site(t)
  const slips = [undefined, null, NaN, {}, Promise.resolve(1)]
  let runs = 0
  const handler = async (request) => `run ${++runs} for ${request.headers['x-api-key']}`
  for (const [index, slip] of slips.entries()) {
    const scope = () => `user:${slip}`
    app.post(`/${index}`, { preHandler: app.dedupe.idempotent({ scope }) }, handler)
    app.get(`/${index}`, { preHandler: app.dedupe.share({ id: () => 'report', scope, keep: '1m' }) }, handler)
  }
  for (const index of slips.keys()) {
    const as = (user, method = 'POST') => call({ method, url: `/${index}`, headers: { 'x-api-key': user } })
    const first = await as('ada')
    t.match(await as('eve'), { statusCode: 409, body: /NOT_REPLAYABLE/ })
    t.equal((await as('ada')).body, first.body, 'a user who really has such a name gets the replay')
    t.match([await as('ada', 'GET'), await as('eve', 'GET')], [{ body: /for ada/ }, { body: /for eve/ }])
  }
  t.equal(runs, 3 * slips.length)
  await warningsOf(() => {})
})

t.test('a guard that a hook returns is reported, and one that is made by an async function is not', async (t) => {
  const { app, call } = await site(t)
  const make = async () => guards.quota(app)
  const guard = await make()
  app.post('/', { preHandler: guard }, async () => 'done')
  app.post('/returned', { preHandler: async () => guard }, async () => 'done')
  t.same(await warningsOf(call), [])
  t.match(await warningsOf(() => call({ url: '/returned' })), [/If a hook returned it, it guards nothing/])
})

t.test('a guard that runs after the response is reported', async (t) => {
  const { app, call } = await site(t)
  app.addHook('onResponse', guards.quota(app)).post('/', async () => 'done')
  t.match(await warningsOf(call), [/a guard ran after the response/])
})

t.test('an anchor that is made for each call is reported, and a null one is none', async (t) => {
  const { app } = await site(t)
  const take = (anchor) => app.quotas.take('key', { algorithm: 'calendar', period: 'month', limit: 1, anchor })
  t.same([(await take(null)).allowed, (await take(undefined)).allowed], [true, false])
  t.same(await warningsOf(() => take(new Date(Date.now() - 1000))), [])
  const takeOften = async () => {
    for (let i = 0; i < 50; i++) await take(new Date())
  }
  t.match(await warningsOf(takeOften), [/"anchor" is the present moment/])
})

t.test('a task that returns false is reported', async (t) => {
  const { app } = await site(t)
  const run = (result) => app.createTitleQueue(`gives ${result}`, { prepare: async () => result })
    .run({ userId: 'ada', titleId: 'duke' }, () => 1)
  t.same(await warningsOf(() => run(true)), [])
  t.match(await warningsOf(() => run(false)), [/returned false, which counts as success/])
})

// backends: all
import { get } from 'node:http'
import { once } from 'node:events'
import { PassThrough } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseList } from 'structured-headers'
import { deferred, ignore, nextPass, soon } from '../../core/common/promises.js'
import { code } from '../support/apps.js'
import { parseList } from 'structured-headers'
import { eachBackend } from '../support/backends.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { inLine, lasting } from './support.js'

const key = () => 'k'
const ok = async () => 'ok'
const ten = lasting('sliding', 10)

/** Adds `GET /` behind one quota guard for each of `guards`. */
const guarded = (...guards) => (app) => {
  app.get('/', { preHandler: guards.map((options) => app.quotas.guard({ key, ...options })) }, ok)
}
const statuses = async (app, count: number, url = '/') => {
  const seen: number[] = []
  while (seen.length < count) seen.push((await app.inject(url)).statusCode)
  return seen
}
const limitHeaders = ({ headers }) => Object.keys(headers).filter((name) => name.includes('ratelimit')).sort()

eachBackend((t, backend) => {
  t.test('a plan\'s limits come from the request, and the refusal names the one that ran out', async (t) => {
    const plans = {
      free: { minute: { algorithm: 'sliding', limit: 2, window: '1m' }, month: lasting('calendar', 1000) },
      pro: { minute: { algorithm: 'sliding', limit: 100, window: '1m' }, month: lasting('calendar', 3) }
    }
    const app = await backend.app(t, {}, guarded({ limits: async ({ query }) => plans[query.plan] }))
    t.has((await app.inject('/?plan=free')).headers, { 'x-ratelimit-limit': '2', 'x-ratelimit-remaining': '1' })
    await app.inject('/?plan=free')
    t.match(await app.inject('/?plan=free'), { statusCode: 429, body: /minute/, headers: { 'retry-after': /^\d\d$/ } })
    t.has((await app.inject('/?plan=pro')).headers, { 'x-ratelimit-limit': '3', 'x-ratelimit-remaining': '0' })
    t.match(await app.inject('/?plan=pro'), { statusCode: 429, body: /month/, headers: { 'retry-after': /^\d{8}$/ } })
  })

  t.test('limits that are nonsense fail their request, and charge nothing', async (t) => {
    const answers = [undefined, null, {}, 'pro', { a: ten, b: { limit: NaN, window: '1m' } }, { a: ten, b: null }]
    const limits = ({ query }) => query.n === 'throw' ? Promise.reject(new Error('no plan')) : answers[query.n]
    const app = await backend.app(t, {}, guarded({ ...ten }, { limits, skipOnError: true }))
    for (const n of answers.keys()) t.match(await app.inject(`/?n=${n}`), { statusCode: 500, body: /limits/ })
    t.match(await app.inject('/?n=throw'), { statusCode: 500, body: /no plan/ })
    t.same(await backend.keys(app), [])
  })

  t.test('mistakes in a guard\'s options are found as it is made', async (t) => {
    const { quotas, locks } = await backend.app(t)
    for (const [options, message] of [
      [{ algorithm: 'calendar', period: 'day', limit: () => 1, timeZone: 'Berlin' }, /"timeZone".*Berlin/],
      [{ limit: () => 1, window: '1m', burst: 2 }, /"burst"/],
      [{ window: '1m' }, /"limit"/],
      [{ limits: { a: { limit: 1 } } }, /"limits.a.window"/],
      [{ limits: () => ({ ten }), window: '1m' }, /"window" cannot go with "limits"/],
      [{ ...ten, headers: true }, /"headers"/],
      [{ ...ten, cacheRefusals: true }, /"cacheRefusals"/],
      [{ ...ten, actualCost: 5 }, /"actualCost"/]
    ]) t.throws(() => quotas.guard({ key, ...options }), { ...code('INVALID_OPTION'), message })
    t.throws(() => locks.guard({ key, statusCode: 200 }), { message: /"statusCode"/ })
  })

  t.test('the IETF fields have an entry for each limit of each guard', async (t) => {
    const limits = {
      burst: { algorithm: 'bucket', limit: 10, window: '10m', burst: 5 },
      hour: { limit: 100, window: '1h', cost: 7 },
      day: { algorithm: 'calendar', limit: 1000, period: 'day', anchor: new Date() }
    }
    const other = { limit: 3, window: 1500, headers: 'ietf' }
    const app = await backend.app(t, {}, guarded({ limits, headers: 'ietf' }, other, { ...other, key: () => 'two' }))
    const response = await app.inject('/')
    t.same(limitHeaders(response), ['ratelimit', 'ratelimit-policy'])
    t.equal(
      response.headers['ratelimit-policy'],
      '"burst";q=10;w=600, "hour";q=100;w=3600, "day";q=1000;w=86400, "default";q=3, "default-2";q=3'
    )
    const entries = parseList(response.headers.ratelimit)
    const read = (left, time) => entries.map(([name, all]) => [name, all.get(left), all.get(time)].join()).join(' ')
    t.match(read('r', 't'), /^burst,4,60 hour,93,3600 day,999,86\d{3} default,2,2 default-2,2,2$/, 'draft 10')
    t.equal(read('a', 'w'), read('r', 't'), 'draft 12')
  })

  t.test('names in the IETF fields differ in more than their case', async (t) => {
    const limits = { Hour: lasting('fixed', 1), hour: lasting('fixed', 2) }
    const app = await backend.app(t, {}, guarded({ limits, headers: 'ietf' }))
    t.same(parseList((await app.inject('/')).headers.ratelimit).map(([name]) => name), ['Hour', 'hour-2'])
  })

  t.test('headers chooses the fields, and a refusal has Retry-After with any', async (t) => {
    const legacy = ['x-ratelimit-limit', 'x-ratelimit-remaining', 'x-ratelimit-reset']
    for (const [headers, names] of [['both', ['ratelimit', 'ratelimit-policy', ...legacy]], [false, []]]) {
      const app = await backend.app(t, {}, guarded({ ...lasting('bucket', 1), headers }))
      t.same(limitHeaders(await app.inject('/')), names)
      const refusal = await app.inject('/')
      t.same(limitHeaders(refusal), names)
      t.ok(Number(refusal.headers['retry-after']) > 0)
    }
  })

  t.test('a limit\'s name stays text in headers', async (t) => {
    const names = ['a", "b";r=9', 'back\\slash', 'two\r\nset-cookie: x=1', 'März 🔑', '100%']
    const limits = Object.fromEntries(names.map((name) => [name, ten]))
    const app = await backend.app(t, {}, guarded({ limits, headers: 'ietf' }))
    const { headers } = await fetch(await listen(app))
    for (const field of ['ratelimit', 'ratelimit-policy']) {
      t.same(parseList(headers.get(field)).map(([name]) => decodeURIComponent(name)), names)
    }
    t.equal(headers.get('set-cookie'), null)
  })

  t.test('actualCost settles, and wins over refundIf unless it has no answer', async (t) => {
    const limits = { requests: ten, tokens: { ...lasting('bucket', 1000), cost: 100 } }
    const app = await backend.app(t, {}, (app) => {
      const actualCost = async ({ query }) => query.tokens && { tokens: Number(query.tokens) }
      const preHandler = app.quotas.guard({ key: ({ url }) => url, limits, actualCost })
      app.get('/:status', { preHandler }, (request, reply) => reply.code(Number(request.params.status)).send())
    })
    for (const [url, requests, tokens] of [
      ['/200?tokens=30', 1, 30], ['/500?tokens=250', 1, 250], ['/200', 1, 100], ['/500', 0, 0],
      ['/200?tokens=x', 1, 100], ['/500?tokens=x', 0, 0]
    ]) {
      t.equal((await app.inject(url)).statusCode, Number(url.slice(1, 4)))
      await until(async () => {
        const left = (await app.quotas.peek(url, { limits })).limits
        return left.requests.used === requests && left.tokens.used === tokens
      })
    }
  })

  for (const how of ['sent', 'hijacked']) {
    for (const ending of ['is read to its end', 'the client breaks off', 'fails']) {
      t.test(`actualCost is asked once, after a ${how} stream that ${ending}`, async (t) => {
        const [stream, estimate] = [new PassThrough(), { ...lasting('sliding', 1000), cost: 500 }]
        let [tokens, asked] = [0, 0]
        const app = await backend.app(t, {}, (app) => {
          const preHandler = app.quotas.guard({ key, ...estimate, actualCost: () => (asked++, tokens) })
          app.get('/', { preHandler }, (_request, reply) => {
            if (how === 'sent') return reply.send(stream)
            stream.on('error', () => reply.raw.destroy()).pipe(reply.hijack().raw)
          })
        })
        const write = () => stream.write(`token ${++tokens}\n`)
        write()
        const request = get(await listen(app), { agent: false }).on('error', ignore)
        const [response] = await once(request, 'response')
        await once(response.on('error', ignore), 'data')
        write()
        await once(response, 'data')
        t.has(await app.quotas.peek('k', estimate), { used: 500 }, 'the estimate stands while it streams')

        if (ending === 'fails') stream.destroy(new Error('the model failed'))
        else if (ending === 'the client breaks off') request.destroy()
        else stream.end()
        await until(async () => (await app.quotas.peek('k', estimate)).used === 2)
        await app.close()
        t.equal(asked, 1)
      })
    }
  }

  for (const how of ['sent', 'hijacked']) {
    t.test(`a handler that reads its provider on after the client of a ${how} stream has left is billed`, async (t) => {
      const estimate = { ...lasting('sliding', 10_000), cost: 4000 }
      const [left, provider] = [deferred(), deferred<number>()]
      const asked: unknown[] = []
      let tokens: number | undefined
      const app = await backend.app(t, {}, (app) => {
        const preHandler = app.quotas.guard({ key, ...estimate, actualCost: () => (asked.push(tokens), tokens) })
        app.get('/', { preHandler }, async (_request, reply) => {
          const stream = new PassThrough()
          reply.raw.on('close', left.resolve)
          if (how === 'sent') reply.send(stream)
          else stream.pipe(reply.hijack().raw)
          stream.write('the first token')
          tokens = await provider.promise
          stream.end()
        })
      })
      const request = get(await listen(app), { agent: false }).on('error', ignore)
      const [response] = await once(request, 'response')
      await once(response.on('error', ignore), 'data')
      request.destroy()
      await left.promise
      await nextPass()
      t.has(await app.quotas.peek('k', estimate), { used: 4000 }, 'the estimate stands while the handler works')
      provider.resolve(700)
      await until(async () => (await app.quotas.peek('k', estimate)).used === 700)
      t.same(asked, [700])
    })
  }

  t.test('a request waits for room, and one whose client leaves costs nothing', async (t) => {
    const limit = lasting('fixed', 1)
    const app = await backend.app(t, {}, guarded({ ...limit, wait: '1m' }))
    const [url, use] = [await listen(app), await app.quotas.take('k', limit)]
    const leaver = get(url, { agent: false }).on('error', ignore)
    await inLine(app, 'k', 1)
    const stayer = app.inject('/')
    await inLine(app, 'k', 2)
    leaver.destroy()
    await inLine(app, 'k', 1)
    await use.refund()
    t.match(await stayer, { statusCode: 200, headers: { 'x-ratelimit-remaining': '0' } })
  })

  t.test('a request whose wait is over gets 429', async (t) => {
    const app = await backend.app(t, {}, guarded({ ...lasting('fixed', 1), wait: 50 }))
    t.same(await statuses(app, 2), [200, 429])
  })

  t.test('a cached refusal lasts for its duration, on its own instance, and for the same limits', async (t) => {
    const limit = ({ query }) => Number(query.limit ?? 1)
    const [a, b] = await backend.apps(t, 2, {}, guarded({ ...ten, limit, cacheRefusals: '2s', headers: 'both' }))
    await a.inject('/')
    const refusal = await a.inject('/')
    await b.quotas.reset('k')
    const repeated = await a.inject('/')
    t.same([repeated.statusCode, limitHeaders(repeated)], [429, limitHeaders(refusal)])
    t.ok(Math.abs(refusal.headers['retry-after'] - repeated.headers['retry-after']) <= 2)
    t.has(await a.quotas.peek('k', ten), { used: 0 })
    await until(async () => (await a.inject('/')).statusCode === 200)

    t.same([await statuses(a, 1), await statuses(a, 2, '/?limit=2')], [[429], [200, 429]], 'an upgrade counts at once')
    await a.quotas.reset('k')
    t.same(await statuses(a, 1, '/?limit=2'), [200], 'and so does a reset on that instance')
  })

  t.test('a refusal that is under way during a reset or a refund is not cached', async (t) => {
    const one = lasting('sliding', 1)
    let free: (() => Promise<unknown>) | undefined
    let freeing: Promise<unknown> | undefined
    const cost = () => {
      // This runs just after the guard has asked the store.
      soon(() => { freeing ??= free?.() })
      return 1
    }
    const app = await backend.app(t, {}, guarded({ ...one, cost, cacheRefusals: '1h' }))
    for (const way of ['reset', 'refund']) {
      await app.quotas.reset('k')
      const use = await app.quotas.take('k', one)
      ;[free, freeing] = [() => way === 'reset' ? app.quotas.reset('k') : use.refund(), undefined]
      t.same(await statuses(app, 1), [429])
      await freeing
      t.same(await statuses(app, 1), [200], way)
    }
  })

  t.test('a cached refusal never outlasts the real one', async (t) => {
    const limit = { algorithm: 'sliding', limit: 1, window: 500 }
    const app = await backend.app(t, {}, guarded({ ...limit, cacheRefusals: '1h' }))
    await Promise.all([1, 2, 3].map(() => app.inject('/')))
    await until(async () => (await app.quotas.peek('k', limit)).used === 0)
    await sleep(1)
    t.same(await statuses(app, 1), [200])
  })

  t.test('a lock guard caps a plan\'s concurrent requests', async (t) => {
    const done = deferred()
    const apps = await backend.apps(t, 2, {}, (app) => {
      const permits = async ({ params }) => ({ free: 1, pro: 3 })[params.plan]
      const preHandler = app.locks.guard({ key: ({ params }) => params.plan, permits, statusCode: 429 })
      app.get('/:plan', { preHandler }, () => done.promise.then(ok))
    })
    const running = ['free', 'pro', 'pro', 'pro'].map((plan, i) => apps[i % 2].inject(`/${plan}`).then((sent) => sent))
    const holders = async (plan: string) => (await apps[0].locks.inspect(plan)).holders.length
    await until(async () => await holders('free') + await holders('pro') === 4)
    for (const url of ['/free', '/pro']) {
      t.match(await apps[1].inject(url), { statusCode: 429, body: /"statusCode":429,"code":"FST_COORD_LOCK_BUSY"/ })
    }
    t.match(await apps[0].inject('/unknown'), { statusCode: 500, body: /permits/ })
    done.resolve()
    t.same((await Promise.all(running)).map(({ statusCode }) => statusCode), [200, 200, 200, 200])
  })
})

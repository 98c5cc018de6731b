import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { createTitleClient, TitleClientError, type TurnStatus } from '../../client/index.js'
import { aborted, code } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { serve } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }
const bob = { userId: 'bob', titleId: 'A' }

tap.test('acquire waits for its turn, and release passes the title on', async (t) => {
  const { client, queue } = await serve(t)
  const first = await client.acquire(ada)
  const updates: TurnStatus[] = []
  const waiting = client.acquire(bob, { onUpdate: (status) => updates.push(status) })
  await until(() => updates.length > 0)

  t.equal(await first.release(), true)
  t.has(first.signal.reason, { ...code('TURN_ENDED'), reason: 'released' })
  const second = await waiting
  t.has(updates, [{ status: 'waiting', position: 1, currentHolder: 'ada' }, { status: 'granted', fence: second.fence }])
  t.has(await queue.check(bob), { fence: second.fence, expiresAt: second.expiresAt })
  await second.release()

  const third = await client.acquire(ada)
  t.equal(await first.release(), false, 'an old hold cannot end the next one')
  t.equal(await third.release(), true)
})

tap.test('an abort leaves the line before acquire rejects', async (t) => {
  const { client, queue, inLine } = await serve(t)
  await queue.request(ada)
  const controller = new AbortController()
  const waiting = client.acquire(bob, { signal: controller.signal })
  await inLine(1)
  controller.abort(new Error('no longer needed'))
  await t.rejects(waiting, /no longer needed/)
  t.has(await queue.check(bob), { reason: 'cancelled' })
})

tap.test('an abort while the request is under way gives back what it was granted', async (t) => {
  const controller = new AbortController()
  const { client, queue } = await serve(t, {
    setup: (app) => app.addHook('preHandler', async ({ url }) => {
      if (url !== '/request-title') return
      controller.abort()
      await new Promise((resolve) => setTimeout(resolve, 100))
    })
  })
  await t.rejects(client.acquire(ada, { signal: controller.signal }), { name: 'AbortError' })
  t.has(await queue.check(ada), { reason: 'released' })
})

tap.test('an extension moves the end of the hold, whoever made it', async (t) => {
  const { client, queue } = await serve(t, { queue: { hold: '30 days', maxHold: '1y' } })
  const hold = await client.acquire(ada)
  const { expiresAt } = hold
  await hold.extend()
  t.equal(hold.expiresAt - expiresAt, 30 * 86_400_000)
  const longer = await queue.extend(ada)
  await until(() => hold.expiresAt === longer.expiresAt)
  t.equal(hold.signal.aborted, false)

  await queue.kick(ada)
  await t.rejects(hold.extend(), { ...code('TURN_ENDED'), reason: 'kicked' })
})

const HOUR = 3_600_000
const extendable = { hold: '1h', maxHold: '9h' }

/** A client that hears no events, and whose first call of `path` goes through `fault` in place of `fetch`. */
function faultyClient (baseUrl: string, path: string, fault: (send: () => Promise<Response>) => Promise<Response>) {
  let failed = false
  return createTitleClient({
    baseUrl,
    async fetch (url, init) {
      if (String(url).includes('title-events')) throw new TypeError('fetch failed')
      if (failed || !String(url).endsWith(path)) return fetch(url, init)
      failed = true
      return fault(() => fetch(url, init))
    }
  })
}

const badGateway = (): Response => new Response('', { status: 502 })

for (const [fault, arrives] of [['answer', true], ['request', false]] as const) {
  tap.test(`an extension whose ${fault} is lost extends once`, async (t) => {
    const { baseUrl, queue } = await serve(t, { queue: extendable })
    const hold = await faultyClient(baseUrl, 'extend-title', async (send) => {
      if (arrives) await send()
      throw new TypeError('fetch failed')
    }).acquire(ada)
    t.teardown(() => hold.release())
    const expiresAt = hold.expiresAt + HOUR
    await hold.extend()
    t.equal(hold.expiresAt, expiresAt)
    t.has(await queue.check(ada), { expiresAt })
  })
}

tap.test('an extension that arrives after its own retry adds nothing', async (t) => {
  const { baseUrl, queue } = await serve(t, { queue: extendable })
  let sendLate: (() => Promise<Response>) | undefined
  const hold = await faultyClient(baseUrl, 'extend-title', async (send) => {
    sendLate = send
    return badGateway()
  }).acquire(ada)
  t.teardown(() => hold.release())
  const expiresAt = hold.expiresAt + HOUR
  await hold.extend()
  t.equal((await sendLate?.())?.status, 409)
  t.has(await queue.check(ada), { expiresAt })
})

tap.test('each call of extend adds a hold, also at once or after an extension that it has not heard of', async (t) => {
  const { baseUrl, queue } = await serve(t, { queue: extendable })
  const hold = await faultyClient(baseUrl, 'extend-title', (send) => send()).acquire(ada)
  t.teardown(() => hold.release())
  const { expiresAt } = await queue.extend(ada)
  await Promise.all([hold.extend(), hold.extend()])
  t.equal(hold.expiresAt, expiresAt + 2 * HOUR)
})

tap.test('an old hold cannot extend the user\'s next one', async (t) => {
  const { baseUrl, queue } = await serve(t, { queue: extendable })
  const hold = await faultyClient(baseUrl, 'extend-title', (send) => send()).acquire(ada)
  await queue.kick(ada)
  const next = await queue.request(ada)
  await t.rejects(hold.extend(), code('TURN_ENDED'))
  t.has(await queue.check(ada), { expiresAt: next.status === 'granted' && next.expiresAt })
})

tap.test('a request whose answer is lost does not join again after a kick', async (t) => {
  const { baseUrl, queue } = await serve(t)
  const client = faultyClient(baseUrl, 'request-title', async (send) => {
    await send()
    // The kick is told from an earlier one by its time, which must differ by more than the retry's way to the server.
    await sleep(500)
    await queue.kick(ada)
    return badGateway()
  })
  await t.rejects(client.acquire(ada).then((hold) => hold.release()), { ...code('TURN_ENDED'), reason: 'kicked' })
  t.has(await queue.check(ada), { reason: 'kicked' })
})

tap.test('a request that is lost joins, whatever ended the turn before it', async (t) => {
  const { baseUrl, queue } = await serve(t)
  await queue.request(ada)
  await queue.kick(ada)
  const hold = await faultyClient(baseUrl, 'request-title', async () => badGateway()).acquire(ada)
  t.equal(await hold.release(), true)
})

tap.test('a kick rejects a wait and aborts a hold', async (t) => {
  const { client, queue, inLine } = await serve(t)
  const hold = await client.acquire(ada)
  const refused = t.rejects(client.acquire(bob), { ...code('TURN_ENDED'), reason: 'kicked' })
  await inLine(1)
  await queue.kick(bob)
  await refused
  await queue.kick(ada)
  t.has(await aborted(hold.signal), { reason: 'kicked' })
  t.equal(await hold.release(), false)
})

tap.test('a hold expires even when the server is gone', async (t) => {
  const { app, client } = await serve(t, { queue: { hold: 500 } })
  const hold = await client.acquire(ada)
  await app.close()
  t.has(await aborted(hold.signal), { reason: 'expired' })
})

tap.test('a restart on Redis keeps the hold and the place in line', async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  const before = await serve(t, { redis: redis.url })
  const hold = await before.client.acquire(ada)
  const waiting = before.client.acquire(bob)
  await before.inLine(1)
  await before.queue.request({ userId: 'cy', titleId: 'A' })
  await before.app.close()

  const { queue } = await serve(t, { redis: redis.url, port: before.port })
  t.equal(hold.signal.aborted, false)
  await queue.kick(ada)
  t.has(await aborted(hold.signal), { reason: 'kicked' })
  t.equal(await (await waiting).release(), true)
})

tap.test('after a restart that lost the queue, a waiter asks again and a holder is told', async (t) => {
  const before = await serve(t)
  const hold = await before.client.acquire(ada)
  const waiting = before.client.acquire(bob)
  await before.inLine(1)
  await before.app.close()

  await serve(t, { port: before.port })
  t.has(await aborted(hold.signal), { reason: 'not-requested' })
  t.equal(await (await waiting).release(), true)
})

tap.test('a 429 is tried again once, after Retry-After', async (t) => {
  const { client, baseUrl, answers } = await serve(t, {
    routes: {
      rateLimit: {
        max: 1,
        timeWindow: '2s',
        allowList: ({ url }) => url.includes('title-events') || url.includes('abort')
      }
    }
  })
  await (await fetch(`${baseUrl}/check-access?userId=ada&titleId=A`)).text()
  const hold = await client.acquire(ada)
  await hold.release()
  t.strictSame(answers.filter((answer) => answer.startsWith('/request')), ['/request-title 429', '/request-title 202'])
})

tap.test('the prefix, fresh headers, data and a custom fetch reach the server', async (t) => {
  const seen: unknown[] = []
  const { baseUrl } = await serve(t, {
    queue: { prepare: async ({ userId, data }) => void seen.push(userId, data) },
    routes: { prefix: '/v1', user: ({ headers }) => headers['x-user']?.toString(), data: { type: 'object' } as never }
  })
  let asked = 0
  let sent = 0
  const hold = await createTitleClient({
    baseUrl: `${baseUrl}/v1`,
    headers: async () => ({ 'x-user': 'ada', 'x-token': String(++asked) }),
    fetch: (url, init) => {
      sent++
      return fetch(url, init)
    }
  }).acquire({ titleId: 'A & B', data: { build: 7 } })
  await hold.release()
  t.strictSame(seen, ['ada', { build: 7 }])
  t.ok(sent >= 3)
  t.equal(asked, sent)
})

tap.test('a refusal rejects at once with the server\'s code, and ends no turn', async (t) => {
  const { client, queue, baseUrl, answers } = await serve(t, {
    queue: { titles: ['A'] },
    setup: (app) => app.post('/site/*', async () => '<html>')
  })
  await queue.request(ada)
  await t.rejects(client.acquire({ ...ada, titleId: 'B' }), { ...code('UNKNOWN_TITLE'), statusCode: 404 })
  await t.rejects(client.acquire({ ...ada, data: 1 }), TitleClientError)
  t.strictSame(answers, ['/request-title 404', '/request-title 400'])
  await t.rejects(createTitleClient({ baseUrl: `${baseUrl}/site` }).acquire(ada), /Check "baseUrl"/)
})

tap.test('an error of onUpdate rejects and leaves the line', async (t) => {
  const { client, queue } = await serve(t)
  await t.rejects(client.acquire(ada, { onUpdate: () => { throw new Error('broken view') } }), /broken view/)
  t.has(await queue.check(ada), { reason: 'released' })
})

tap.test('a bad option is named', async (t) => {
  const { client, baseUrl } = await serve(t)
  for (const bad of [undefined, '/relative', 'localhost:3000', `${baseUrl}?a=1`])
    t.throws(() => createTitleClient({ baseUrl: bad as string }), /"baseUrl"/)
  t.throws(() => createTitleClient({ baseUrl, fetch: true as never }), /"fetch"/)
  t.throws(() => createTitleClient({ baseURL: baseUrl } as never), /"baseURL"/)
  await t.rejects(client.acquire(ada, { timeout: 5 } as never), /"timeout"/)
  const misplaced = { ...ada, signal: AbortSignal.abort() }
  await t.rejects(client.acquire(misplaced).then((hold) => hold.release()), /"signal"/)
  const hold = await client.acquire(ada)
  await t.rejects(Reflect.apply(hold.extend, hold, ['10s']), /no duration/)
  await hold.release()
})

tap.test('a member of a request that the routes would not act on is refused before anything is sent', async (t) => {
  const { client, answers } = await serve(t)
  for (const [name, value] of Object.entries({ unit: 'p3', priority: 5, hold: '5m', wait: '1s', turnID: 'job-1' })) {
    await t.rejects(client.acquire({ ...ada, [name]: value }), { name: 'TypeError', message: new RegExp(`"${name}"`) })
  }
  t.strictSame(answers, [])
})

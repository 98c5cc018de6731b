// backends: all
import { Value } from '@sinclair/typebox/value'
import type { FastifyInstance } from 'fastify'
import { AbortTitleResponseSchema, titleRoutes, type TitleRoutesOptions } from '../../index.js'
import { eachBackend, type Setup } from '../support/backends.js'
import { check, post, userFromHeader } from './support.js'

const ada = { userId: 'ada', titleId: 'A' }
const bob = { userId: 'bob', titleId: 'A' }

const serve = (options: Partial<TitleRoutesOptions> = {}): Setup => (app: FastifyInstance) =>
  app.register(titleRoutes, { user: 'trusted', ...options })

eachBackend((t, backend) => {
  t.test('a title passes from one user to the next, whichever instance they ask', async (t) => {
    const [a, b] = await backend.apps(t, 2, {}, serve())
    const first = await post(a, '/request-title', ada)
    t.equal(first.statusCode, 202)
    t.match(first.json(), {
      status: 'queued',
      message: 'Your request for title A has been queued.',
      turn: { status: 'granted', titleId: 'A', fence: Number, expiresAt: Number, remainingMs: Number }
    })

    await post(b, '/request-title', bob)
    await post(a, '/request-title', bob)
    const { estimatedWaitMs, ...waiting } = (await check(a, bob)).json()
    t.strictSame(waiting, {
      status: 'waiting',
      titleId: 'A',
      currentHolder: 'ada',
      position: 1,
      preparing: false,
      pollAfterMs: 5000
    })
    t.ok(estimatedWaitMs > 0)

    t.strictSame((await post(b, '/abort-title', ada)).json(), {
      status: 'released',
      titleId: 'A',
      message: 'You have released title A.'
    })
    t.strictSame((await check(a, ada)).json(), { status: 'none', titleId: 'A', reason: 'released' })
    t.ok((await check(b, bob)).json().fence > first.json().turn.fence)
  })

  t.test('someone who never asked is told so, and their abort leaves the holder alone', async (t) => {
    const app = await backend.app(t, {}, serve())
    await post(app, '/request-title', ada)
    t.strictSame((await check(app, bob)).json(), { status: 'none', titleId: 'A', reason: 'not-requested' })

    const answer = (await post(app, '/abort-title', bob)).json()
    t.equal(answer.status, 'none')
    t.ok(Value.Check(AbortTitleResponseSchema, answer))
    t.equal((await check(app, ada)).json().status, 'granted')
  })

  t.test('a waiting user who aborts leaves the line', async (t) => {
    const app = await backend.app(t, {}, serve())
    await post(app, '/request-title', ada)
    await post(app, '/request-title', bob)
    t.equal((await post(app, '/abort-title', bob)).json().status, 'cancelled')
    t.equal((await check(app, bob)).json().reason, 'cancelled')
  })

  t.test('an abort with a fence ends only that grant', async (t) => {
    const app = await backend.app(t, {}, serve())
    const { fence } = (await post(app, '/request-title', ada)).json().turn
    t.equal((await post(app, '/abort-title', { ...ada, fence: fence - 1 })).json().status, 'none')
    t.equal((await post(app, '/abort-title', { ...ada, fence })).json().status, 'released')
  })

  t.test('a long poll on one instance is answered by a release on another', async (t) => {
    const [a, b] = await backend.apps(t, 2, {}, serve())
    await post(a, '/request-title', ada)
    await post(a, '/request-title', bob)
    const poll = check(b, { ...bob, wait: '20s' })
    t.equal((await check(b, { ...bob, wait: '50' })).json().status, 'waiting')
    await post(a, '/abort-title', ada)
    t.equal((await poll).json().status, 'granted')
  })

  t.test('only the holder can extend', async (t) => {
    const app = await backend.app(t, { titleQueue: { hold: '1m', maxHold: '5m' } }, serve())
    const { turn } = (await post(app, '/request-title', ada)).json()
    const extended = (await post(app, '/extend-title', ada)).json()
    t.equal(extended.fence, turn.fence)
    t.ok(extended.expiresAt > turn.expiresAt)
    t.has((await post(app, '/extend-title', bob)).json(), { statusCode: 403, code: 'FST_COORD_NOT_HOLDER' })
  })

  t.test('the queue\'s refusals keep their status and code', async (t) => {
    const app = await backend.app(t, { titleQueue: { titles: ['A', 'B'], maxPerUser: 1, maxWaiters: 1 } }, serve())
    await post(app, '/request-title', ada)
    t.has((await post(app, '/request-title', { ...ada, titleId: 'C' })).json(), {
      statusCode: 404,
      code: 'FST_COORD_UNKNOWN_TITLE'
    })
    t.has((await post(app, '/request-title', { ...ada, titleId: 'B' })).json(), {
      statusCode: 409,
      code: 'FST_COORD_TOO_MANY_TURNS'
    })
    await post(app, '/request-title', bob)
    t.has((await post(app, '/request-title', { ...bob, userId: 'cy' })).json(), {
      statusCode: 503,
      code: 'FST_COORD_QUEUE_FULL'
    })
  })

  t.test('the rate limit is one count for a user across instances and routes', async (t) => {
    const [a, b] = await backend.apps(t, 2, {}, serve({ user: userFromHeader, rateLimit: { max: 5 } }))
    const asAda = { 'x-user': 'ada' }
    const answers = await Promise.all(Array.from({ length: 20 }, (_, index) =>
      index % 2 === 0 ? check(a, { titleId: 'A' }, asAda) : post(b, '/abort-title', { titleId: 'A' }, asAda)))

    t.equal(answers.filter(({ statusCode }) => statusCode === 200).length, 5)
    const refused = answers.filter(({ statusCode }) => statusCode === 429)
    t.equal(refused.length, 15)
    t.ok(refused.every(({ headers }) => Number(headers['retry-after']) > 0 && Number(headers['retry-after']) <= 60))
    t.equal((await check(a, { titleId: 'A' }, { 'x-user': 'bob' })).statusCode, 200)
  })
})

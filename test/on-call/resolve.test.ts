// backends: all
import tap from 'tap'
import { deferred } from '../../core/common/promises.js'
import { aborted, code, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { allowListings, itemsOf, loseOutcome } from './support.js'

const KEEP = { keep: '1h' }
const where = { route: 'POST /pay', scope: 'ada' }
const pay = (app, payload = { cents: 5 }, key = 'k') =>
  app.inject({ method: 'POST', url: '/pay', headers: { 'idempotency-key': key }, payload })

eachBackend(async (t, backend) => {
  await allowListings(backend)

  /** Its handler times out. */
  async function shop (t) {
    const charges = []
    const apps = await backend.apps(t, 2, {}, (app) => {
      app.post('/pay', { preHandler: app.dedupe.idempotent({ scope: () => 'ada', timeout: 20 }) }, async (request) => {
        charges.push(request.dedupe.id)
        throw await aborted(request.dedupe.signal)
      })
    })
    return { apps, charges }
  }

  t.test('an outcome that is unknown to a route\'s second guard is found, resolved and forgotten', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      const scope = () => 'ada'
      const shared = app.dedupe.share({ id: 'idempotency-key', scope })
      const preHandler = [shared, app.dedupe.idempotent({ scope, timeout: 20 })]
      app.post('/pay', { preHandler }, async (request) => { throw await aborted(request.dedupe.signal) })
    })
    for (const key of ['k', 'l']) await pay(app, {}, key)
    await until(async () => (await itemsOf(app.dedupe.list)).length === 2)
    t.has(await itemsOf(app.dedupe.list, { state: 'unknown', prefix: 'k' }), [{ id: 'k', ...where }])
    t.has(await app.dedupe.inspect('k', where), { state: 'unknown' })
    t.equal(await app.dedupe.resolve('k', { ...where, response: { statusCode: 201 } }), true)
    t.equal((await pay(app, {})).statusCode, 201)
    t.equal(await app.dedupe.forget('l', where), true)
  })

  t.test('a resolved payment is replayed, keeps its fingerprint, and is final', async (t) => {
    const { apps: [a, b], charges } = await shop(t)
    await pay(a)
    t.has((await pay(b)).json(), code('OUTCOME_UNKNOWN'))
    const response = { statusCode: 201, headers: { Location: '/r/1', 'content-length': 1 }, body: { paid: 'é' } }
    t.equal(await b.dedupe.resolve('k', { ...where, response }), true)
    const replay = await pay(a)
    t.has(replay, { statusCode: 201, headers: { location: '/r/1', 'idempotent-replayed': 'true' } })
    t.same([replay.json(), replay.headers['content-type']], [{ paid: 'é' }, 'application/json; charset=utf-8'])
    t.has((await pay(a, { cents: 6 })).json(), code('ID_REUSED'))
    t.equal(await a.dedupe.resolve('k', { ...where, response: { statusCode: 500 } }), false)
    t.equal(await a.dedupe.forget('k', { ...where, only: 'unknown' }), false)
    const { expiresAt, attempt, ...state } = await a.dedupe.inspect('k', where)
    t.same([state, charges], [{ state: 'kept', statusCode: 201, resolved: true }, ['k']])
    t.ok(Math.abs(expiresAt - Date.now() - 86_400_000) < 60_000)
  })

  t.test('a body may be text, bytes or nothing', async (t) => {
    const { apps: [app] } = await shop(t)
    for (const [key, body] of Object.entries({ text: 'a\nb', bytes: Buffer.from([0, 255]), none: undefined })) {
      await pay(app, {}, key)
      await app.dedupe.resolve(key, { ...where, response: { statusCode: 402, body } })
      const { statusCode, rawPayload } = await pay(app, {}, key)
      t.same([statusCode, rawPayload], [402, Buffer.from(body ?? '')])
    }
  })

  t.test('only an unknown outcome is resolved, or forgotten with `only`', async (t) => {
    const { dedupe } = await backend.app(t)
    await loseOutcome(dedupe, 'lost')
    await loseOutcome(dedupe, 'forgotten')
    await dedupe.run('kept', () => 'first', KEEP)
    await dedupe.run('running', async () => {
      for (const id of ['kept', 'running', 'free']) {
        t.same([await dedupe.resolve(id, { value: 1 }), await dedupe.forget(id, { only: 'unknown' })], [false, false])
      }
    }, KEEP)
    t.equal(await dedupe.resolve('lost', { value: new Map([[1, 2n]]) }), true)
    t.equal(await dedupe.forget('forgotten', { only: 'unknown' }), true)
    const again = (id) => dedupe.run(id, () => 'again', KEEP)
    t.strictSame(await Promise.all(['lost', 'kept', 'forgotten'].map(again)), [new Map([[1, 2n]]), 'first', 'again'])
  })

  t.test('a bad resolution is named, and leaves the outcome unknown', async (t) => {
    const { apps: [app] } = await shop(t)
    await pay(app)
    const response = (rest) => ({ ...where, response: { statusCode: 200, ...rest } })
    for (const [resolution, message] of [
      [{}, /"value"/],
      [{ ...where, value: 1 }, /"route" and "response"/],
      [{ response: { statusCode: 200 } }, /"route" and "response"/],
      [{ value: () => {} }, /"value" holds something that cannot be copied/],
      [response({ statusCode: 99 }), /"response.statusCode"/],
      [response({ headers: { a: 'b\r\nset-cookie: c' } }), /"response.headers.a"/],
      [response({ headers: { 'a b': 'c' } }), /"a b"/],
      [response({ body: 1n }), /"response.body"/],
      [response({ body: 'x'.repeat(2 ** 20 + 1) }), /maxBytes/]
    ]) await t.rejects(app.dedupe.resolve('k', resolution), { ...code('INVALID_OPTION'), message })
    t.has(await app.dedupe.inspect('k', where), { state: 'unknown' })
  })
})

tap.test('a report that comes after the resolution changes nothing', async (t) => {
  const { victim, rival, proxy } = await startRivals(t, { dedupe: { ...KEEP, ttl: 500 } })
  const [started, finish] = [deferred(), deferred()]
  const late = victim.dedupe.run('id', () => {
    started.resolve()
    return finish.promise.then(() => 'late')
  }).catch(() => {})
  await started.promise
  proxy.blackHole()
  await until(() => rival.dedupe.resolve('id', { value: 'resolved' }))
  proxy.restore()
  finish.resolve()
  await late
  await victim.close()
  t.equal(await rival.dedupe.run('id', () => 'again'), 'resolved')
})

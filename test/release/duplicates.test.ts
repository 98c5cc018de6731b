import type { FastifyInstance } from 'fastify'
import { ERROR, PAYMENT, VALUE } from '../format/scenario.js'
import { code } from '../support/apps.js'
import { bothWays, Gate, joined, type Setup } from './support.js'

// No claim lapses and no duplicate asks again within a test, so only a message can have told the other side.
const SLOW = { dedupe: { ttl: '1h', wait: '1 minute' } }

const ranAgain = () => 'ran again'
const share = (app: FastifyInstance, options = {}) =>
  app.dedupe.run<unknown>('id', ranAgain, { onDuplicate: 'share', ...options })

for (const keep of [0, '1h']) {
  bothWays(`a waiting duplicate gets the value, with keep ${keep}`, async (t, fleet, a, b) => {
    const [worker, other] = [await fleet.start(a, SLOW), await fleet.start(b, SLOW)]
    const gate = new Gate()
    const work = worker.dedupe.run('id', () => gate.pass().then(() => VALUE), { keep })
    await gate.reached
    const duplicate = share(other, { keep })
    await joined(other, 'id')
    gate.open()
    await work
    t.strictSame(await duplicate, VALUE)
    t.strictSame(await share(other, { keep }), keep === 0 ? 'ran again' : VALUE)
  })
}

bothWays('a waiting duplicate gets the error, and with rerun the ID is then free', async (t, fleet, a, b) => {
  const [worker, other] = [await fleet.start(a, SLOW), await fleet.start(b, SLOW)]
  const options = { keep: '1h', rerun: true }
  const gate = new Gate()
  const work = worker.dedupe.run('id', async () => {
    await gate.pass()
    throw Object.assign(new Error(), ERROR, { statusCode: 500 })
  }, options)
  await gate.reached
  const failures = [work, share(other, options)].map((call) => t.rejects(call, { ...ERROR, statusCode: 500 }))
  await joined(other, 'id')
  gate.open()
  await Promise.all(failures)
  t.equal(await share(other, options), 'ran again')
})

bothWays('dead work is unknown until it is forgotten, or with rerun is taken over', async (t, fleet, a, b) => {
  const [{ app: dying, die }, heir] = [await fleet.startMortal(a), await fleet.start(b)]
  for (const [id, rerun] of [['id', false], ['job', true]] as const) {
    const gate = new Gate()
    void dying.dedupe.run(id, () => gate.pass(), { keep: '1h', ttl: '1s', rerun })
    await gate.reached
  }
  await die()
  t.equal(await heir.dedupe.run('job', ranAgain, { onDuplicate: 'share', keep: '1h', rerun: true }), 'ran again')
  await t.rejects(share(heir, { keep: '1h' }), code('OUTCOME_UNKNOWN'))
  t.equal(await heir.dedupe.forget('id'), true)
  t.equal(await share(heir, { keep: '1h' }), 'ran again')
})

bothWays('a response is replayed to the same request, in either spelling of its key', async (t, fleet, a, b) => {
  let runs = 0
  const setup: Setup = (app) => app.post('/orders/:id/pay', {
    preHandler: app.dedupe.share({ scope: () => 'ana', keep: '1h' })
  }, (_request, reply) => reply.code(201).header('location', `/receipts/${++runs}`).send({ paid: '12,50 €' }))
  const [worker, other] = [await fleet.start(a, {}, setup), await fleet.start(b, {}, setup)]

  for (const [key, again] of [['pay-1', 'pay-1'], ['"pay-2"', 'pay-2'], ['pay-3', '"pay-3"'], ['a, b', 'a, b']]) {
    const first = await worker.inject({ ...PAYMENT, headers: { 'idempotency-key': key } })
    const replay = await other.inject({ ...PAYMENT, headers: { 'idempotency-key': again } })
    t.strictSame([replay.statusCode, replay.body], [201, first.body])
    const { location, 'content-type': type } = first.headers
    t.has(replay.headers, { 'idempotent-replayed': 'true', location, 'content-type': type })
  }
  t.equal(runs, 4)
  t.has((await other.inject({ ...PAYMENT, payload: { amount: 1 } })).json(), code('ID_REUSED'))
  t.equal(await other.dedupe.forget('pay-1', { route: 'POST /orders/:id/pay', scope: 'ana' }), true)
  t.equal((await worker.inject(PAYMENT)).headers.location, '/receipts/5')
})

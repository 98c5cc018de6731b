import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { adminRoutes } from '../../index.js'
import { startApp } from '../support/apps.js'
import { onPostgres, STEPPED } from './support.js'

const database = await onPostgres()

tap.test('operators see the names and times of an ID\'s steps, also once it is free, and never a value', async (t) => {
  const { postgres, inTransaction } = await database(t)
  const app = await startApp(t, { redis: false, postgres }, (app) => {
    const preHandler = app.dedupe.idempotent({ scope: () => 'ada', commit: 'manual' })
    app.post('/pay', { preHandler, constraints: { host: /example$/ } }, async ({ dedupe }) => {
      for (const name of ['charge', '<b>"receipt"']) await inTransaction((tx) => dedupe.step(tx, name, () => 'secret'))
      await inTransaction((tx) => dedupe.step(tx, 'credit', () => Promise.reject(new Error('Down'))))
    })
    return app.register(adminRoutes, { authorize: () => true })
  })
  const stepsOf = (query) => app.inject({ url: '/api/steps', query })
  await app.inject({ method: 'POST', url: '/pay', headers: { 'idempotency-key': 'k', host: 'a.example' } })

  const work = { id: 'k', route: 'POST /pay', scope: 'ada', constraints: '{"host":"a.example"}' }
  const answer = await stepsOf(work)
  const { steps } = answer.json()
  t.same(steps.map(({ name }) => name), ['charge', '<b>"receipt"'])
  t.ok(steps.every(({ recordedAt }) => Math.abs(recordedAt - Date.now()) < 10_000))
  t.same(steps.map(Object.keys), [['name', 'recordedAt'], ['name', 'recordedAt']])
  t.same((await stepsOf({ ...work, scope: 'bob' })).json(), { steps: [] })
  t.equal((await stepsOf({ id: 'k', scope: 'ada' })).statusCode, 400)

  await app.dedupe.run('job', (job) => inTransaction((tx) => job.step(tx, 'send', () => 1)), { ...STEPPED, keep: 1000 })
  t.has((await stepsOf({ id: 'job' })).json(), { steps: [{ name: 'send' }] })
  await sleep(1100)
  t.same((await stepsOf({ id: 'job' })).json(), { steps: [] }, 'those of an ID that has expired are gone')
})

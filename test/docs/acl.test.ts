import { readFileSync } from 'node:fs'
import tap, { type Test } from 'tap'
import { startApp } from '../support/apps.js'
import { ask, HOST, startRedis } from '../support/redis.js'
import { RELEASED_COMMANDS } from '../support/restricted.js'
import { until } from '../support/until.js'

const page = readFileSync(new URL('../../docs/reference/redis.md', import.meta.url), 'utf8')
const rule = /ACL (SETUSER[^`]+)/.exec(page)[1].trim().split(/\s+/)

tap.test('the documented ACL rule allows every command of the released rule, under which the suites run', async (t) => {
  t.strictSame(RELEASED_COMMANDS.filter((command) => !rule.includes(command)), [])
})

tap.test('every feature works under the documented ACL rule', (t) => useEveryFeature(t, rule))

tap.test('every feature works under the released ACL rule', (t) => {
  const user = ['SETUSER', 'app', 'on', '>password', 'resetchannels', '~coord:*', '&coord:*']
  return useEveryFeature(t, [...user, ...RELEASED_COMMANDS])
})

async function useEveryFeature (t: Test, aclRule: string[]): Promise<void> {
  const server = await startRedis()
  t.teardown(server.stop)
  await ask(server, 'ACL', ...aclRule)
  const options = { redis: { host: HOST, port: server.port, username: 'app', password: 'password' } }
  const [a, b] = [await startApp(t, options), await startApp(t, options)]

  const lease = await a.locks.acquire('key')
  const next = b.locks.run('key', ({ fence }) => fence)
  await until(async () => (await a.locks.inspect('key')).waiting === 1)
  await lease.release()
  t.ok(await next > lease.fence)
  await a.dedupe.run('id', () => 'first', { keep: '1m' })
  t.equal(await b.dedupe.run('id', () => 'second', { keep: '1m' }), 'first')
  t.has(await a.quotas.take('key', { limit: 3, window: '1m' }), { allowed: true, remaining: 2 })
  const paced = { algorithm: 'sliding', limit: 1, window: '1m' } as const
  const use = await a.quotas.take('paced', paced)
  const waiter = b.quotas.take('paced', { ...paced, wait: '2m', priority: 1 })
  await until(async () => !(await a.quotas.take('paced', { ...paced, cost: 0 })).allowed)
  await use.refund()
  t.has(await waiter, { allowed: true })
  await a.quotas.block('paced', { for: '1m' })
  t.has(await b.quotas.take('paced', { ...paced, wait: 10 }), { allowed: false })
  t.equal(await a.quotas.unblock('paced'), true)
  t.equal(await a.quotas.reset('paced'), true)
  for (const userId of ['ana', 'bob']) await a.titleQueue.request({ userId, titleId: 'A' })
  await a.titleQueue.release({ userId: 'ana', titleId: 'A' })
  t.has(await b.titleQueue.check({ userId: 'bob', titleId: 'A' }), { status: 'granted' })
  const lab = a.createTitleQueue('lab', { units: { A: ['p1'] }, cleanup () {}, cooldown: '1m', history: '1m' })
  const events = []
  lab.consume('bot', (event) => void events.push(event))
  await lab.configure('A', { capacity: 1 })
  for (const userId of ['ana', 'bob']) await lab.run({ userId, titleId: 'A' }, () => {}, { priority: 1 })
  await until(() => events.length === 6)
  t.strictSame(await lab.history({ titleId: 'A' }), events.reverse())
  t.has(await a.coordination.health(), { ok: true, problems: { length: 0 } })
}

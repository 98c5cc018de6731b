import Fastify from 'fastify'
import tap from 'tap'
import coordination from '../../index.js'
import { fromHandle } from '../../core/lease/handle.js'
import { withoutSecrets } from '../../core/store/redis/errors.js'
import { aborted } from '../support/apps.js'
import { ask, startRedis } from '../support/redis.js'

const PASSWORD = 'open-sesame'
const BODY = 'for-ada-only'

tap.setTimeout(120_000)

tap.test('failures are logged with their request, and without secrets', { timeout: 120_000 }, async (t) => {
  const server = await startRedis()
  const operator = server.client()
  const lines: string[] = []
  const app = Fastify({ logger: { level: 'warn', stream: { write: (line: string) => lines.push(line) } } })
  t.teardown(() => app.close().finally(() => {
    operator.disconnect()
    return server.stop()
  }))
  await operator.acl('SETUSER', 'app', 'on', `>${PASSWORD}`, '~*', '&*', '+@all')
  await app.register(coordination, { redis: server.url.replace('//', `//app:${PASSWORD}@`) })

  const handles: string[] = []
  const held = (key: string) => app.locks.guard({ key: () => key, ...key === 'lost' && { maxHold: 200 } })
  app.get('/lost', { preHandler: held('lost') }, async ({ leases }) => {
    const lease = leases.get('lost')!
    handles.push(lease.handle)
    await aborted(lease.signal)
    return BODY
  })
  app.get(
    '/breaks',
    { preHandler: [held('breaks'), app.dedupe.share({ id: () => 'id', scope: 'public', keep: '1m' })] },
    async ({ leases }) => {
      handles.push(leases.get('breaks')!.handle)
      // ioredis attaches the command, with its arguments, to a refusal.
      await operator.acl('SETUSER', 'app', '-evalsha', '-eval')
      return BODY
    }
  )
  app.get(
    '/skips',
    {
      preHandler: [
        app.dedupe.reject({ id: () => 'id', skipOnError: true }),
        app.quotas.guard({ key: () => 'ada', limit: 1, window: '1m', skipOnError: true })
      ]
    },
    async () => BODY
  )
  app.get('/fails', { preHandler: held('fails') }, async () => BODY)

  for (const url of ['/lost', '/breaks', '/skips', '/fails']) await app.inject(url)
  await app.close()

  const entries = lines.map((line) => JSON.parse(line))
  const expected = {
    'a lease was lost': 'req-1',
    'could not store an outcome': 'req-2',
    'could not release a lock': 'req-2',
    'without a check for duplicates': 'req-3',
    'passed its quota guard uncounted': 'req-3',
    'store is unavailable$': 'req-4'
  }
  for (const [message, reqId] of Object.entries(expected))
    t.equal(entries.find(({ msg }) => new RegExp(message).test(msg))?.reqId, reqId, message)

  const tickets = handles.map((handle) => fromHandle(handle)!.ticket.slice(10, 26))
  const secrets = [PASSWORD, BODY, Buffer.from(BODY).toString('base64'), ...handles, ...tickets]
  t.equal(handles.length, 2)
  t.strictSame(secrets.filter((secret) => lines.join('').includes(secret)), [])
})

tap.test('the arguments that Redis quotes for an unknown command are left out', async (t) => {
  const server = await startRedis()
  t.teardown(() => server.stop())
  const error = await ask(server, 'no-such-command', PASSWORD).catch((error) => error)
  t.match(error.message, PASSWORD)
  t.notMatch(withoutSecrets(error).message, PASSWORD)
})

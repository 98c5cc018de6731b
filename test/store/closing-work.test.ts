// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import type { TurnChange } from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { code, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { ask } from '../support/redis.js'
import { until } from '../support/until.js'
import { Tasks, turn } from '../title-queue/support.js'

function slowListener (events: string[]) {
  return async ({ userId, type, reason }: TurnChange): Promise<void> => {
    await sleep(100)
    events.push(`${userId} ${reason ?? type}`)
  }
}

eachBackend((t, backend) => {
  t.test('closing awaits onChange before other plugins close, also for a turn that it cancels', async (t) => {
    const events: string[] = []
    const app = await backend.app(t, { titleQueue: { onChange: slowListener(events) } }, (app) => {
      app.addHook('onClose', async () => void events.push('database closed'))
    })
    await app.titleQueue.request(turn('u1'))
    const waiting = t.rejects(app.titleQueue.run(turn('u2'), ignore), code('CLOSING'))
    await until(async () => (await app.titleQueue.line('A')).length === 1)
    await Promise.all([app.close(), waiting])
    t.same(events, ['u1 queued', 'u1 granted', 'u2 queued', 'u2 cancelled', 'database closed'])
  })

  t.test('closing awaits onChange for a change that an onClose hook starts', async (t) => {
    const events: string[] = []
    const app = await backend.app(t, { titleQueue: { onChange: slowListener(events) } }, (app) => {
      app.addHook('onClose', async () => void app.titleQueue.request(turn('u1')))
    })
    await app.close()
    t.same(events, ['u1 queued', 'u1 granted'])
  })

  t.test('an onChange that never ends holds up closing for closeTimeout only', async (t) => {
    const app = await backend.app(t, { closeTimeout: 100, titleQueue: { onChange: () => new Promise(ignore) } })
    await app.titleQueue.request(turn('u1'))
    await t.resolves(app.close())
  })

  t.test('closing awaits a task that has outlasted its slot', async (t) => {
    const tasks = new Tasks()
    const events: string[] = []
    const app = await backend.app(t, { titleQueue: { prepare: tasks.prepare, prepareTimeout: 50 } })
    for (const titleId of ['A', 'B']) await app.titleQueue.request(turn('u1', titleId))
    const [overdue, next] = [await tasks.next(), await tasks.next()]
    next.resolve()
    const closing = app.close().then(() => events.push('closed'))
    await sleep(200)
    events.push('task ended')
    overdue.resolve()
    await closing
    t.same(events, ['task ended', 'closed'])
  })
})

tap.test('closing lets a release and a refund arrive that nobody awaited', async (t) => {
  const { proxy, victim, rival } = await startRivals(t)
  const quota = { limit: 1, window: '1h' }
  const lease = await victim.locks.acquire('k', { ttl: '1h' })
  const use = await victim.quotas.take('k', quota)
  proxy.delay(100)
  const calls = Promise.allSettled([lease.release(), use.refund()])
  await victim.close()
  t.same((await calls).map(({ status }) => status), ['fulfilled', 'fulfilled'])
  t.same([(await rival.locks.inspect('k')).holders, (await rival.quotas.peek('k', quota)).remaining], [[], 1])
})

tap.test('closing gives a last try to a clean-up that waits for its retry', async (t) => {
  const { server, victim, rival } = await startRivals(t)
  await victim.dedupe.run('id', async () => {
    await ask(server, 'acl', 'setuser', 'default', '-evalsha', '-eval')
    return 'paid'
  }, { keep: '1h' })
  await ask(server, 'acl', 'setuser', 'default', '+@all')
  await victim.close()
  t.equal(await rival.dedupe.run('id', () => 'paid again', { keep: '1h' }), 'paid')
})

// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { ignore } from '../../core/common/promises.js'
import type { News } from '../../core/title-queue/backend.js'
import type { TitleQueueOptions } from '../../index.js'
import { storeOf } from '../../plugins/store.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { briefs, code, granted, requestAll, Tasks, turn } from './support.js'

/** An `onChange` that notes each change as in `'a: u1 granted'`. */
function noting (changes: string[], instance: string): TitleQueueOptions['onChange'] {
  return ({ userId, type, reason }) => changes.push(`${instance}: ${userId} ${reason ?? type}`)
}

eachBackend((t, backend) => {
  t.test('each change reaches the onChange of the instance that made it, and no other', async (t) => {
    const changes: string[] = []
    const a = await backend.app(t, { titleQueue: { onChange: noting(changes, 'a') } })
    const namespace = backend.namespace(a)
    const b = await backend.app(t, { namespace, titleQueue: { onChange: noting(changes, 'b') } })
    await requestAll(a.titleQueue, 'u1', 'u2')
    const waiting = granted(a.titleQueue, turn('u2'))
    await b.titleQueue.release(turn('u1'))
    await waiting
    await Promise.all([a.close(), b.close()])
    t.same(changes, ['a: u1 queued', 'a: u1 granted', 'a: u2 queued', 'b: u1 released', 'b: u2 granted'])
  })

  t.test('other instances hear of changes, and not of calls that change nothing', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const heard: News[] = []
    const caller = storeOf(a, 'test').backends.titleQueue('bare', { onNews: ignore, onGap: ignore })
    const other = storeOf(b, 'test').backends.titleQueue('bare', { onNews: (news) => heard.push(news), onGap: ignore })
    await other.tick()
    heard.length = 0
    await Promise.all([caller.look('A', ['u1']), caller.list(), caller.tick()])
    await caller.setPaused({}, '')
    await until(() => heard.some(({ changed }) => changed))
    t.equal(heard.length, 1)
  })

  t.test('a line moves on by itself after the instance that took its requests has closed', async (t) => {
    const changes: string[] = []
    const hold = 1000
    const a = await backend.app(t, { titleQueue: { hold, onChange: noting(changes, 'a') } })
    await backend.app(t, { namespace: backend.namespace(a), titleQueue: { onChange: noting(changes, 'b') } })
    await requestAll(a.titleQueue, 'u1', 'u2')
    await a.close()
    await until(() => changes.length >= 5)
    t.same(changes.slice(3, 5), ['b: u1 expired', 'b: u2 granted'])
  })

  t.test('a task that its closing instance aborts runs again on another', async (t) => {
    const tasks = new Tasks()
    const titleQueue = { prepare: tasks.prepare, ttl: 600 }
    const a = await backend.app(t, { closeTimeout: 50, titleQueue })
    await a.titleQueue.request(turn('u1'))
    const first = await tasks.next()
    const b = await backend.app(t, { namespace: backend.namespace(a), titleQueue })
    await a.close()
    t.has(first.signal.reason, code('CLOSING'))
    const second = await tasks.next()
    t.has(second, { userId: 'u1', attempt: 2 })
    second.resolve()
    t.ok(await granted(b.titleQueue, turn('u1')))
  })

  for (const [idleTimeout, breakMs] of [[400, 500], [1000, 1200]] as const) {
    t.test(`a user who could not check in a break of ${breakMs} ms without instances is not dropped`, async (t) => {
      const first = await backend.app(t, { titleQueue: { idleTimeout } })
      await requestAll(first.titleQueue, 'u1', 'u2')
      await first.close()
      await sleep(breakMs)
      const next = await backend.app(t, { namespace: backend.namespace(first) })
      t.same(await briefs(next.titleQueue, 'u1', 'u2'), ['granted', '#1'])
    })
  }
})

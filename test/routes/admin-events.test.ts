// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'
import { titleAdminRoutes } from '../../index.js'
import { behind } from '../../plugins/title-queue.js'
import { CHANGE_GAP_MS } from '../../routes/admin/changes.js'
import { eachBackend } from '../support/backends.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { anyone, enqueue } from './admin-support.js'

const serve = (app: FastifyInstance) => app.register(titleAdminRoutes, anyone)

/** Counts the events of a stream. `ended` rejects if the stream is cut rather than ended. */
async function follow (app: FastifyInstance, signal?: AbortSignal) {
  const { body } = await fetch(`${await listen(app)}/events`, { headers: { accept: 'text/event-stream' }, signal })
  let text = ''
  const ended = (async () => {
    for await (const chunk of body!.pipeThrough(new TextDecoderStream())) text += chunk
  })()
  const count = () => text.match(/^data:/gm)?.length ?? 0
  await until(count)
  return { count, ended }
}

eachBackend(async (t, backend) => {
  await t.test('a change on one instance is pushed from another, and closing ends the stream', async (t) => {
    const [one, other] = await backend.apps(t, 2, { titleQueue: { maxHold: '1h' } }, serve)
    const { count, ended } = await follow(one)
    for (const change of [
      () => enqueue(other, 'A', 'ada', 'bob'),
      () => other.titleQueue.extend({ userId: 'ada', titleId: 'A' }),
      () => other.titleQueue.pause(),
      () => other.titleQueue.kick({ userId: 'bob', titleId: 'A' })
    ]) {
      await sleep(CHANGE_GAP_MS)
      const before = count()
      await change()
      await until(() => count() > before)
    }
    t.match((await one.inject('/titles')).json(), {
      paused: true,
      titles: [{ holders: [{ userId: 'ada' }], waiting: 0 }]
    })
    await one.close()
    await t.resolves(ended)
  })

  await t.test('a busy queue makes few events, and a client that leaves stops them', async (t) => {
    const app = await backend.app(t, {}, serve)
    const { waits } = behind(app.titleQueue).queue.store.lifecycle
    const idle = waits.size
    const client = new AbortController()
    const began = performance.now()
    const { count, ended } = await follow(app, client.signal)
    for (let i = 0; i < 200; i++) await Promise.all([enqueue(app, 'A', `user${i}`), sleep(1)])
    await until(() => count() > 1)
    t.ok(count() <= 1 + (performance.now() - began) / CHANGE_GAP_MS, `${count()} events for 200 changes`)

    t.ok(waits.size > idle)
    client.abort()
    await t.rejects(ended)
    await until(() => waits.size === idle)
  })

  await t.test('a title that only another instance knows does not hide the list', async (t) => {
    const old = await backend.app(t, { titleQueue: { titles: ['A'] } }, serve)
    await enqueue(await backend.app(t, { namespace: backend.namespace(old) }), 'B', 'ada', 'bob')
    t.match((await old.inject('/titles?line=5')).json().titles, [{ titleId: 'A' }, { titleId: 'B', waiting: 1 }])
  })
})

// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import coordination from '../../index.js'
import { aborted, loggingApp, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { code, requestAll, turn } from './support.js'

const titleQueue = { history: '1h', ttl: 600 }
const briefly = ({ userId, type, reason }) => `${userId} ${reason ?? type}`
const useOnce = (queue, ...names) => queue.run(turn(...names), () => {})
const eventsOf = (...users) => users.flatMap((user) => [`${user} queued`, `${user} granted`, `${user} released`])

eachBackend((t, backend) => {
  t.test('the history has each change of any instance, newest first', async (t) => {
    const a = await backend.app(t, { titleQueue: { ...titleQueue, units: { A: ['p1'] } } })
    const bare = await backend.app(t, { namespace: backend.namespace(a) })
    const { fence, expiresAt } = await bare.titleQueue.request({ ...turn('u1'), turnId: 'j', data: { n: [] } })
    await bare.titleQueue.kick({ ...turn('u1'), turnId: 'j' })
    const [end, grant, request] = await a.titleQueue.history()
    const common = { userId: 'u1', turnId: 'j', titleId: 'A', data: { n: [] } }
    const held = { ...common, unit: 'p1', fence }
    t.strictSame(request, { ...common, type: 'queued', id: request.id, at: grant.at })
    t.strictSame(grant, { ...held, type: 'granted', expiresAt, id: grant.id, at: expiresAt - 60_000 })
    t.strictSame(end, { ...held, type: 'ended', reason: 'kicked', grantedAt: grant.at, id: end.id, at: end.at })
    t.ok(request.id < grant.id && grant.id < end.id)
  })

  t.test('the history is read by title, by user and in pages', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue })
    for (let i = 0; i < 120; i++) await useOnce(queue, i % 2 === 0 ? 'u' : 'u1', i % 3 === 0 ? 'A' : 'Ah')
    const all = await queue.history({ limit: 1000 })
    t.equal(all.length, 360)
    t.strictSame(await queue.history(), all.slice(0, 100))
    t.strictSame(await queue.history({ before: all[99].id, limit: 150 }), all.slice(100, 250))
    for (const filter of [{ titleId: 'A' }, { userId: 'u' }, { titleId: 'Ah', userId: 'u1' }, { userId: 'nobody' }]) {
      const matching = all.filter((event) => Object.entries(filter).every(([name, id]) => event[name] === id))
      t.strictSame(await queue.history({ ...filter, limit: 110 }), matching.slice(0, 110))
    }
    await t.rejects(queue.history({ before: 'yesterday' }), { ...code('INVALID_OPTION'), message: /"before"/ })
  })

  t.test('events are forgotten by age and by count', async (t) => {
    const few = (await backend.app(t, { titleQueue: { ...titleQueue, maxHistory: 4 } })).titleQueue
    for (const user of ['u1', 'u2']) await useOnce(few, user)
    t.same((await few.history()).map(briefly).reverse(), eventsOf('u1', 'u2').slice(2))
    const brief = (await backend.app(t, { titleQueue: { history: 50 } })).titleQueue
    await useOnce(brief, 'u1')
    await sleep(80)
    t.same(await brief.history(), [])
  })

  t.test('a later instance can lengthen the history, and keeps a maxHistory that it does not give', async (t) => {
    const first = await backend.app(t, { titleQueue: { history: 1500, maxHistory: 2 } })
    await useOnce(first.titleQueue, 'u1')
    const { titleQueue: queue } = await backend.app(t, { namespace: backend.namespace(first), titleQueue })
    await sleep(1600)
    t.same((await queue.history()).map(briefly), ['u1 released', 'u1 granted'])
    await useOnce(queue, 'u2')
    t.same((await queue.history()).map(briefly), ['u2 released', 'u2 granted'])
  })

  t.test('each name gets every event in order, from the oldest kept, on one instance at a time', async (t) => {
    const apps = await backend.apps(t, 2, { titleQueue })
    await useOnce(apps[0].titleQueue, 'u1')
    const got = { bot: [], audit: [] }
    const leaders = []
    const consumers = apps.map((app, i) => app.titleQueue.consume('bot', async (event) => {
      leaders.push(i)
      await sleep(1)
      got.bot.push(briefly(event))
    }))
    apps[1].titleQueue.consume('audit', (event) => void got.audit.push(briefly(event)))
    await useOnce(apps[1].titleQueue, 'u2')
    await until(() => got.bot.length >= 6)
    t.equal(new Set(leaders).size, 1)

    await consumers[leaders[0]].stop()
    await useOnce(apps[0].titleQueue, 'u3')
    await until(() => got.bot.length >= 9 && got.audit.length >= 9)
    t.same(got, { bot: eventsOf('u1', 'u2', 'u3'), audit: eventsOf('u1', 'u2', 'u3') })
    t.not(leaders.at(-1), leaders[0])
    await until(async () => (await apps[0].titleQueue.consumers()).every(({ pending }) => pending === 0))
    t.strictSame(await apps[1].titleQueue.consumers(), [{ name: 'audit', pending: 0 }, { name: 'bot', pending: 0 }])
  })

  t.test('a handler that throws gets the same event again, and later ones wait', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue })
    const got = []
    let down = true
    queue.consume('bot', (event) => {
      got.push(briefly(event))
      if (down && event.type === 'granted') throw new Error('The webhook is down')
    })
    await useOnce(queue, 'u1')
    await until(() => got.length >= 3)
    t.strictSame(await queue.consumers(), [{ name: 'bot', pending: 2, lastError: 'The webhook is down' }])
    down = false
    await until(async () => (await queue.consumers())[0].pending === 0)
    t.match(got.join(), /^u1 queued(,u1 granted){3,},u1 released$/)
    t.strictSame(await queue.consumers(), [{ name: 'bot', pending: 0 }])
  })

  t.test('a consumer that is down gets more than maxHistory events, and health reports its lag', async (t) => {
    const [a, b] = await backend.apps(t, 2, { titleQueue: { ...titleQueue, maxHistory: 3 } })
    const lags = async () => (await b.coordination.health()).problems.filter((text) => text.startsWith('Consumer'))
    const got = []
    let down = true
    a.titleQueue.consume('bot', (event) => down ? Promise.reject(new Error('Down')) : got.push(briefly(event)))
    await until(async () => (await a.titleQueue.consumers()).length > 0)
    const users = Array.from({ length: 10 }, (_, i) => `u${i}`)
    await useOnce(b.titleQueue, users[0])
    t.same(await lags(), [])
    for (const user of users.slice(1)) await useOnce(b.titleQueue, user)
    t.match(await lags(), [/"bot" of title queue "default" is 30 events behind.* At 30,/])

    down = false
    await until(async () => (await b.titleQueue.consumers())[0].pending === 0)
    t.same(got, eventsOf(...users))
    t.same([await lags(), (await b.titleQueue.history()).length], [[], 3])
  })

  t.test('a consumer that is stopped is kept ten times maxHistory, also if it came to a full history', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { ...titleQueue, maxHistory: 3 } })
    for (const user of ['u1', 'u2']) await useOnce(queue, user)
    const consumer = queue.consume('bot', () => Promise.reject(new Error('Down')))
    await until(async () => (await queue.consumers()).length > 0)
    await consumer.stop()
    for (let i = 0; i < 9; i++) await useOnce(queue, 'later')
    t.equal(briefly((await queue.history()).at(-1)), 'u2 queued')
    await useOnce(queue, 'later')
    t.has(await queue.consumers(), [{ pending: 30 }])
    t.equal(briefly((await queue.history()).at(-1)), 'later queued')
  })

  t.test('an event whose handler was stopped by a closing goes to the next instance', async (t) => {
    const first = await backend.app(t, { titleQueue })
    await requestAll(first.titleQueue, 'u1')
    const got = []
    first.titleQueue.consume('bot', async (event, { signal }) => {
      got.push(`first: ${event.type}`)
      if (event.type === 'granted') throw await aborted(signal)
    })
    await until(() => got.length === 2)
    const next = await backend.app(t, { namespace: backend.namespace(first), titleQueue })
    next.titleQueue.consume('bot', (event) => void got.push(`next: ${event.type}`))
    await first.close()
    await until(() => got.length >= 3)
    t.same(got, ['first: queued', 'first: granted', 'next: granted'])
  })
})

tap.test('a consumer that loses Redis is stopped, and another takes over with no event missed', async (t) => {
  const { victim, rival, proxy } = await startRivals(t, { titleQueue, storeTimeout: 500, closeTimeout: 0 })
  let stuck
  victim.titleQueue.consume('bot', (_event, { signal }) => aborted(stuck = signal))
  await useOnce(rival.titleQueue, 'u1')
  await until(() => stuck)
  const got = []
  rival.titleQueue.consume('bot', (event) => void got.push(stuck.aborted && briefly(event)))
  proxy.blackHole()
  await until(() => got.length >= 3)
  t.same(got, eventsOf('u1'))
})

tap.test('a failure and a gap from trimming are logged', async (t) => {
  const { app, logs } = loggingApp(t)
  await app.register(coordination, { redis: false, titleQueue: { ...titleQueue, maxHistory: 3 } })
  await app.ready()
  const got = []
  app.titleQueue.consume('bot', (event) => {
    if (event.userId === 'u1') throw new Error('No')
    got.push(briefly(event))
  })
  await useOnce(app.titleQueue, 'u1')
  t.has(await until(() => logs.find(({ level }) => level === 50)), { consumer: 'bot', err: { message: 'No' } })
  for (let i = 0; i < 10; i++) await useOnce(app.titleQueue, 'u2')
  await until(() => got.length === 30)
  t.has(logs.filter(({ missed }) => missed), [{ level: 50, consumer: 'bot', missed: 3 }])
})

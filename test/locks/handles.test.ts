// backends: all
import tap from 'tap'
import { aborted, code, startApp, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { ask } from '../support/redis.js'
import { until } from '../support/until.js'

/** No renewal falls within a test, so none can be what brings the news. */
const LONG = { ttl: '1h' }
const lost = (...leases: ({ signal: AbortSignal } | null)[]) =>
  until(() => leases.every((lease) => lease?.signal.aborted), 5000)

eachBackend((t, backend) => {
  for (const releaser of [0, 1]) {
    t.test(`a release by ${releaser === 0 ? 'the first holder' : 'a copy'} aborts every other copy`, async (t) => {
      const [a, b, c] = await backend.apps(t, 3)
      const first = await a.locks.acquire('k', LONG)
      const copies = [first, ...await Promise.all([b, a, b, c].map((app) => app.locks.restore(first.handle)))]
      const [released] = copies.splice(releaser, 1)
      t.equal(await released?.release(), true)
      await lost(...copies)
      for (const copy of copies) t.match(copy?.signal.reason, code('LOCK_LOST'))
      t.equal(released?.signal.aborted, false)
    })
  }

  t.test('a copy that is restored during the release does not stay valid', async (t) => {
    const app = await backend.app(t)
    const first = await app.locks.acquire('k', LONG)
    const [copy] = await Promise.all([app.locks.restore(first.handle), first.release()])
    t.ok(await lost(copy))
  })
})

tap.test('the first holder learns of a release that came while its subscriber was away', async (t) => {
  const { server, proxy, victim, rival } = await startRivals(t)
  const first = await victim.locks.acquire('k', LONG)
  const copy = await rival.locks.restore(first.handle)
  proxy.blackHole()
  await ask(server, 'client', 'kill', 'type', 'pubsub')
  await copy?.release()
  proxy.restore()
  t.ok(await lost(first))
})

tap.test('a release whose message is lost is noticed, and other leases stay valid', async (t) => {
  const { proxy, victim, rival } = await startRivals(t)
  const leases = await Promise.all(Array.from({ length: 600 }, (_, key) => victim.locks.acquire(key, LONG)))
  const handles = leases.map(({ handle }) => handle)
  proxy.loseMessages()
  await (await rival.locks.restore(handles[599] ?? ''))?.release()
  await lost(leases[599] ?? null)
  t.equal(proxy.lostMessages, 1)
  t.equal(leases.filter(({ signal }) => signal.aborted).length, 1)
})

tap.test('a release that is retried in the background tells the first holder', async (t) => {
  const { server, proxy, victim, rival } = await startRivals(t, { storeTimeout: 200 })
  const first = await rival.locks.acquire('k', LONG)
  const copy = await victim.locks.restore(first.handle)
  const listener = server.client()
  const messages: string[] = []
  await listener.on('pmessage', (_pattern, _channel, text) => messages.push(text)).psubscribe('*')
  proxy.blackHole()
  await t.rejects(async () => copy?.release(), code('STORE_UNAVAILABLE'))
  proxy.dropConnections()
  proxy.restore()
  await lost(first)
  t.ok(await until(() => messages.some((text) => text.includes('lock:released'))), 'by a message')
})

tap.test('a release whose reply is lost is sent again, and counts once', async (t) => {
  const { proxy, victim, rival } = await startRivals(t)
  const first = await rival.locks.acquire('k', LONG)
  const copy = await victim.locks.restore(first.handle)
  void proxy.loseNextReply()
  t.equal(await copy?.release(), true)
  t.match(await aborted(first.signal), code('LOCK_LOST'))
})

tap.test('a user without PUBLISH still loses a lease that was released by its handle', async (t) => {
  const { server } = await startRivals(t)
  await ask(server, 'acl', 'setuser', 'default', '-publish')
  const [a, b] = [await startApp(t, { redis: server.url }), await startApp(t, { redis: server.url })]
  const first = await a.locks.acquire('k', LONG)
  await (await b.locks.restore(first.handle))?.release()
  t.ok(await lost(first))
})

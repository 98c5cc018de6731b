// backends: all
import { createCoordination } from '../../core/index.js'
import { createMemoryStore } from '../../index.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { code, requestAll, turn, unitStates } from './support.js'

const all = {
  units: { A: ['p1'] }, cleanup: 'remote', holderIdleTimeout: '1h', cooldown: '1h', history: '1h', maxHistory: 2
}
const HELD = { status: 'granted', unit: 'p1', idleTimeoutMs: 3_600_000 }
const PLAIN = { status: 'granted', unit: undefined, idleTimeoutMs: undefined }

eachBackend((t, backend) => {
  /** Gives a first app, and starts later instances on its store. */
  async function deploy (t, titleQueue) {
    const shared = backend.kind === 'memory' ? { store: createMemoryStore() } : {}
    const first = await backend.app(t, { ...shared, titleQueue })
    const namespace = backend.namespace(first)
    const boot = async (own) => backend.app(t, { ...shared, namespace, titleQueue: own })
    return { first, boot, place: { namespace, ...shared.store ? shared : { redis: backend.servers[0].url } } }
  }

  t.test('options that are taken out of the code are gone with the last instance that had them', async (t) => {
    const { first, boot } = await deploy(t, all)
    await first.titleQueue.run(turn('u1'), () => {})
    const { titleQueue: queue } = await boot({})
    await first.close()
    t.has(await queue.request(turn('u1')), PLAIN, 'no cooldown, cleanup, unit or idle timeout')
    await t.rejects(queue.history(), code('INVALID_OPTION'))
    await queue.release(turn('u1'))
    t.strictSame(await queue.list(), { version: 0, paused: false, titles: [] })
  })

  t.test('one option goes while the others stay', async (t) => {
    const { first, boot } = await deploy(t, all)
    await first.close()
    const { titleQueue: queue } = await boot({ ...all, maxHistory: undefined })
    t.has(await queue.request(turn('u1')), HELD)
    await queue.release(turn('u1'))
    t.same([(await queue.history()).length, await unitStates(queue)], [3, ['p1 dirty']])
    await t.rejects(queue.request(turn('u1')), code('COOLDOWN'))
  })

  t.test('in a rolling deploy an option binds all until the old instance has gone', async (t) => {
    const { first, boot } = await deploy(t, { cooldown: '1h' })
    const { titleQueue: queue } = await boot({})
    await queue.run(turn('u1'), () => {})
    await t.rejects(queue.request(turn('u1')), code('COOLDOWN'))
    await first.close()
    t.has(await until(() => queue.request(turn('u1')).catch(() => undefined), 30_000), PLAIN)
  })

  t.test('an instance that requests no turn turns nothing off', async (t) => {
    const { first, boot } = await deploy(t, all)
    await requestAll(first.titleQueue, 'u1', 'u2')
    await first.close()
    const { titleQueue: queue } = await boot({ prepare: () => {} })
    t.has(await queue.check(turn('u1')), HELD)
    await queue.kick(turn('u1'))
    t.same([await unitStates(queue), (await queue.history()).length], [['p1 dirty'], 2])
  })

  t.test('the events of a history that was taken out are not deleted before their time', async (t) => {
    const { first, boot } = await deploy(t, { history: '1h' })
    await requestAll(first.titleQueue, 'u1')
    await first.close()
    await requestAll((await boot({})).titleQueue, 'u2')
    const events = await (await boot({ history: '1h' })).titleQueue.history()
    t.same(events.map(({ userId }) => userId), ['u1', 'u1'])
  })

  t.test('a retired title is one like any other once the titles are no longer limited', async (t) => {
    const { first, boot } = await deploy(t, { units: { A: ['p1'], B: ['q1'] } })
    await first.close()
    await (await boot({ units: { B: ['q1'] } })).close()
    const { titleQueue: queue } = await boot({ units: (titleId) => titleId === 'B' ? ['q1'] : undefined })
    t.has(await queue.request(turn('u1')), PLAIN)
    t.same(await unitStates(queue, 'B'), ['q1 free'])
  })

  if (backend.name !== 'memory' && backend.name !== 'redis') return

  t.test('a script obeys the options of an app that is down, and an app those of a worker', async (t) => {
    const { first, boot, place } = await deploy(t, { holderIdleTimeout: '1h', units: all.units })
    await first.close()
    const script = await createCoordination({ ...place, titleQueue: { cleanup: () => {} } })
    t.has(await script.titleQueue.request(turn('u1')), HELD)
    await script.close()

    const { titleQueue: queue } = await boot({ units: all.units })
    await queue.request(turn('u2'))
    await queue.release(turn('u1'))
    t.same(await unitStates(queue), ['p1 dirty'])
  })

  t.test('a worker turns off what only workers have had', async (t) => {
    const { place } = await deploy(t, {})
    await (await createCoordination({ ...place, titleQueue: { holderIdleTimeout: '1h' } })).close()
    const next = await createCoordination(place)
    t.teardown(next.close)
    t.has(await next.titleQueue.request(turn('u1')), PLAIN)
  })
})

// backends: all
// What a waiting user is told, and lines that move only when something outside the queue changes.
import { setTimeout as sleep } from 'node:timers/promises'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { granted, requestAll, turn } from './support.js'

const users = (prefix: string, count: number) => Array.from({ length: count }, (_, i) => `${prefix}${i}`)

/** Gives an object whose `status` is the turn's latest. */
function follow (queue, id) {
  const followed = { status: undefined }
  void (async () => {
    for await (const status of queue.watch(id)) followed.status = status
  })()
  return followed
}

eachBackend((t, backend) => {
  t.test('with 100 seats that were taken in bursts, checks and watchers get the wait for their own seat', async (t) => {
    let hold
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { capacity: 100, hold: () => hold } })
    for (const [prefix, count, ms] of [['a', 40, 100_000], ['b', 35, 300_000], ['c', 25, 900_000]]) {
      hold = ms
      await requestAll(queue, ...users(prefix, count))
    }
    const waiters = users('w', 130)
    await requestAll(queue, 'leaver', ...waiters)
    const watched = waiters.map((user) => follow(queue, turn(user)))
    await until(() => watched.every(({ status }) => status))
    await queue.release(turn('leaver'))
    await until(() => watched.every(({ status }, i) => status.position === i + 1))

    const ends = (await queue.list()).titles[0].holders.map(({ remainingMs }) => remainingMs)
    const isOff = ({ position, estimatedWaitMs }) => {
      const real = ends[(position - 1) % 100] + Math.floor((position - 1) / 100) * hold
      return Math.abs(estimatedWaitMs / real - 1) > 0.1
    }
    t.same((await Promise.all(waiters.map((user) => queue.check(turn(user))))).filter(isOff), [])
    t.same(watched.map(({ status }) => status).filter(isOff), [])
  })

  t.test('a line that cannot move says why, also to watchers', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { units: { A: ['p1'] } } })
    await requestAll(queue, 'u1', 'u2')
    const watched = follow(queue, turn('u2'))
    for (const [target, why] of [[{}, 'pause'], [{ titleId: 'A' }, 'pause'], [{ unit: 'p1' }, 'no-unit']]) {
      await until(() => watched.status && !('heldUpBy' in watched.status))
      await queue.pause(target)
      t.has(await queue.check(turn('u2')), { heldUpBy: why })
      await until(() => watched.status.heldUpBy === why, 5000)
      await queue.resume(target)
    }
  })

  t.test('a task that no worker takes is the reason, until a worker comes', async (t) => {
    const app = await backend.app(t, { titleQueue: { prepare: 'remote', ttl: '1m' } })
    await requestAll(app.titleQueue, 'u1', 'u2')
    const watched = follow(app.titleQueue, turn('u2'))
    await until(() => watched.status?.heldUpBy === 'no-worker', 10_000)
    await backend.app(t, { namespace: backend.namespace(app), titleQueue: { prepare: () => {} } })
    await granted(app.titleQueue, turn('u1'))
    t.notOk('heldUpBy' in await app.titleQueue.check(turn('u2')))
  })

  t.test('a units function is asked again while someone waits, also by an instance that came later', async (t) => {
    const first = await backend.app(t, { titleQueue: { units: () => [] } })
    for (const titleId of ['broken', 'late']) await first.titleQueue.request(turn('u1', titleId))
    const asked = []
    const units = (titleId) => {
      asked.push(titleId)
      if (titleId === 'broken') throw new Error('The inventory does not answer')
      return ['p1']
    }
    const { titleQueue: queue } = await backend.app(t, { namespace: backend.namespace(first), titleQueue: { units } })
    await first.close()
    t.has(await granted(queue, turn('u1', 'late')), { unit: 'p1' })
    await queue.release(turn('u1', 'broken'))
    await sleep(4300)
    t.same(asked.sort(), ['broken', 'late'], 'and not once nobody waits')
  })
})

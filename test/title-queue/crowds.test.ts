// backends: all
import { once } from 'node:events'
import type { Test } from 'tap'
import { PER_PASS, SLICE } from '../../core/runtime/pacing.js'
import { Watchers } from '../../core/title-queue/watching/watchers.js'
import type { TitleQueue } from '../../index.js'
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, code, Tasks, turn } from './support.js'

const CROWD = 1500
const users = Array.from({ length: CROWD }, (_, i) => `u${i}`)
const LONG = { titleQueue: { hold: '1h', maxHold: '2h' }, storeTimeout: '1m', closeTimeout: 0 }

/** Calls `onSnapshot` for each snapshot that any watcher is given. */
function spyOnSnapshots (t: Test, onSnapshot: () => void): void {
  const { add } = Watchers.prototype
  t.teardown(() => { Watchers.prototype.add = add })
  Watchers.prototype.add = function (name, interest, tell) {
    return add.call(this, name, interest, (snapshot) => {
      onSnapshot()
      tell(snapshot)
    })
  }
}

/** Counts events, in all and in the fullest pass of the event loop. */
class Tally {
  total = 0
  mostInOneTurn = 0
  #inThisTurn = 0

  readonly count = (): void => {
    this.total++
    if (this.#inThisTurn++ === 0) setImmediate(() => { this.#inThisTurn = 0 })
    this.mostInOneTurn = Math.max(this.mostInOneTurn, this.#inThisTurn)
  }
}

/** The turns of the tally and of the suite need not begin together, so the bound has some room. */
function assertSpread (t: Test, { total, mostInOneTurn }: Tally, perPass = PER_PASS): void {
  t.ok(total > 3 * perPass && mostInOneTurn <= 3 * perPass, `at most ${mostInOneTurn} of ${total} in one turn`)
}

/** Lines the users up as runs behind a holder. Gives how each run ends. */
async function lineUp (queue: TitleQueue, signal?: AbortSignal): Promise<Promise<unknown>[]> {
  await queue.request(turn('holder'))
  const runs = users.map((user) => queue.run(turn(user), () => user, { signal }).catch((error) => error))
  await until(async () => (await queue.list()).titles[0]?.waiting === CROWD)
  return runs
}

eachBackend((t, backend) => {
  for (const prepare of [undefined, () => {}]) {
    t.test(`runs are served in order for a few snapshots each, ${prepare ? 'with' : 'without'} tasks`, async (t) => {
      const { titleQueue: queue } = await backend.app(t, { ...LONG, titleQueue: { hold: '1h', prepare } })
      const snapshots = new Tally()
      spyOnSnapshots(t, snapshots.count)
      const served: string[] = []
      const some = users.slice(0, 500)
      await Promise.all(some.map((user) => queue.run(turn(user), () => served.push(user))))
      t.strictSame(served, some)
      t.ok(snapshots.total < 15 * some.length, `${snapshots.total} snapshots`)
    })
  }

  t.test('a kick on another instance reaches its run and the first in line, and nobody else', async (t) => {
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, LONG)
    const snapshots = new Tally()
    spyOnSnapshots(t, snapshots.count)
    const runs = await lineUp(a)
    await until(() => snapshots.total >= CROWD)
    const before = snapshots.total
    await b.kick(turn('u700'))
    t.has(await runs[700], { ...code('TURN_ENDED'), reason: 'kicked' })
    t.equal(snapshots.total - before, 2)
  })

  t.test('among many holders, extensions and kicks do not cost a look at all of them each', async (t) => {
    const options = { ...LONG, titleQueue: { ...LONG.titleQueue, capacity: 300 } }
    const [{ titleQueue: a }, { titleQueue: b }] = await backend.apps(t, 2, options)
    const snapshots = new Tally()
    spyOnSnapshots(t, snapshots.count)
    const runs: Promise<unknown>[] = []
    for (const user of users.slice(0, 300)) {
      await new Promise<void>((resolve) => runs.push(a.run(turn(user), ({ signal }) => {
        resolve()
        return once(signal, 'abort')
      }).catch((error) => error)))
    }
    const before = snapshots.total
    for (const user of users.slice(100, 120)) {
      const { total } = snapshots
      await b.extend(turn(user))
      await until(() => snapshots.total > total)
    }
    await b.kick(turn('u200'))
    t.has(await runs[200], { reason: 'kicked' })
    // Once in 300 moves, all 300 are looked at in case a message was lost.
    t.ok(snapshots.total - before < 2 * 300, `${snapshots.total - before} snapshots for 21 moves`)
  })

  t.test('a run behind others hears that its task failed', async (t) => {
    const tasks = new Tasks()
    const titleQueue = { capacity: 20, concurrency: 20, prepare: tasks.prepare }
    const { titleQueue: queue } = await backend.app(t, { ...LONG, titleQueue })
    const runs = users.slice(0, 200).map((user) => queue.run(turn(user), () => {}).catch((error) => error))
    const task = await until(() => tasks.started.find(({ userId }) => userId === 'u19'))
    task.reject(new Error('No device'))
    t.has(await runs[19], { reason: 'failed' })
  })

  t.test('a crowd is let in over several passes of the event loop, and later calls stay behind it', async (t) => {
    const arrivals = new Tally()
    const hold = (): string => {
      arrivals.count()
      return '1h'
    }
    const { titleQueue: queue } = await backend.app(t, { ...LONG, titleQueue: { hold } })
    await queue.request(turn('holder'))
    for (const user of users) queue.run(turn(user), () => {}).catch(() => {})
    t.equal(brief(await queue.request(turn('last'))), `#${CROWD + 1}`)
    // On Redis it is flow control that holds a crowd back.
    if (backend.kind === 'memory') assertSpread(t, arrivals)
  })

  t.test('a chain of grants lets the event loop turn', async (t) => {
    const { titleQueue: queue } = await backend.app(t, LONG)
    const grants = new Tally()
    const runs = await lineUp(queue)
    for (const run of runs) void run.then(grants.count)
    await queue.release(turn('holder'))
    t.strictSame(await Promise.all(runs), users)
    assertSpread(t, grants)
  })

  for (const how of ['an abort', 'closing']) {
    t.test(`${how} takes a crowd out of the line over several passes of the event loop`, async (t) => {
      const [app, other] = await backend.apps(t, 2, { ...LONG, closeTimeout: '1m' })
      const controller = new AbortController()
      const runs = await lineUp(app.titleQueue, controller.signal)
      const ends = new Tally()
      for (const run of runs) void run.then(ends.count)
      if (how === 'closing') await app.close()
      else controller.abort({ code: 'mine' })
      const codes = new Set((await Promise.all(runs)).map((error) => (error as { code: string }).code))
      t.strictSame([...codes], [how === 'closing' ? 'FST_COORD_CLOSING' : 'mine'])
      await until(async () => (await other.titleQueue.line('A')).length === 0)
      assertSpread(t, ends)
    })
  }

  t.test('closing refuses the runs that are not let in yet, and waits for a release behind them', async (t) => {
    const [app, other] = await backend.apps(t, 2, { ...LONG, closeTimeout: '1m' })
    await app.titleQueue.request(turn('holder'))
    const runs = users.map((user) => app.titleQueue.run(turn(user), () => 'ran').catch((error) => error.code))
    const released = app.titleQueue.release(turn('holder'))
    await app.close()
    t.equal(await released, 'released')
    t.equal(await runs.at(-1), 'FST_COORD_CLOSING')
    // On Redis its request was on its way already, so the turn was made and has been ended.
    const reason = backend.kind === 'memory' ? /^not-requested$/ : /^(released|cancelled)$/
    t.match(brief(await other.titleQueue.check(turn(`u${CROWD - 1}`))), reason)
  })

  t.test('a heartbeat goes through a crowd over several passes of the event loop', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { ...LONG, titleQueue: { hold: '1h', idleTimeout: '9s' } })
    const snapshots = new Tally()
    spyOnSnapshots(t, snapshots.count)
    const crowd = 4 * SLICE
    await queue.request(turn('holder'))
    for (let i = 0; i < crowd; i++) queue.run(turn(`u${i}`), () => {}).catch(() => {})
    await until(() => snapshots.total >= crowd, 60_000)
    snapshots.total = snapshots.mostInOneTurn = 0
    await until(() => snapshots.total >= crowd, 60_000)
    assertSpread(t, snapshots, SLICE)
  })
})

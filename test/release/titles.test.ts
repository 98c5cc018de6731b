import type { FastifyInstance } from 'fastify'
import { aborted, code } from '../support/apps.js'
import { until } from '../support/until.js'
import { bothWays, Gate } from './support.js'

const TERMS = { hold: '1h', maxHold: '3h', idleTimeout: false } as const

// Shorter than the time after which a waiter asks again by itself, so a grant within it came by a message.
const WAIT = { wait: '20s' }

const turn = (userId: string, titleId = 'halo') => ({ userId, titleId })
const line = async (app: FastifyInstance) => (await app.titleQueue.line('halo')).map(({ userId }) => userId)

bothWays('a title passes down a mixed line in arrival order, with rising fences', async (t, fleet, a, b) => {
  const apps = [await fleet.start(a, { titleQueue: TERMS }), await fleet.start(b, { titleQueue: TERMS })]
  await apps[0].titleQueue.request(turn('first'))
  const users = ['zed', 'ana', 'zoë:{1}', 'bob']
  const served: string[] = []
  const runs: Promise<number>[] = []
  for (const [place, userId] of users.entries()) {
    runs.push(apps[1 - place % 2].titleQueue.run(turn(userId), ({ fence }) => {
      served.push(userId)
      return fence
    }, WAIT))
    await until(async () => (await line(apps[place % 2])).includes(userId))
  }
  for (const app of apps) {
    t.strictSame(await line(app), users)
    t.has(await app.titleQueue.check(turn('bob')), { status: 'waiting', position: 4, currentHolder: 'first' })
  }

  await apps[0].titleQueue.release(turn('first'))
  const fences = await Promise.all(runs)
  t.strictSame(served, users)
  t.strictSame(fences, [...new Set(fences)].sort((x, y) => x - y))
  for (const app of apps) t.strictSame((await app.titleQueue.list()).titles, [])
})

bothWays('a hold is extended and kicked by the other version, and its holder is told', async (t, fleet, a, b) => {
  const [holder, other] = [await fleet.start(a, { titleQueue: TERMS }), await fleet.start(b, { titleQueue: TERMS })]
  const gate = new Gate()
  const running = holder.titleQueue.run(turn('ana'), ({ signal }) => gate.pass().then(() => aborted(signal)))
  const ended = t.rejects(running, { ...code('TURN_ENDED'), reason: 'kicked' })
  await gate.reached
  gate.open()

  const [{ fence, expiresAt }] = (await holder.titleQueue.list()).titles[0].holders
  await other.titleQueue.extend(turn('ana'), 1000)
  t.has(await holder.titleQueue.check(turn('ana')), { status: 'granted', fence, expiresAt: expiresAt + 1000 })
  await other.titleQueue.kick(turn('ana'))
  await ended
  t.has(await holder.titleQueue.check(turn('ana')), { status: 'none', reason: 'kicked' })
})

bothWays('a pause binds the other version, which can resume', async (t, fleet, a, b) => {
  const [one, other] = [await fleet.start(a, { titleQueue: TERMS }), await fleet.start(b, { titleQueue: TERMS })]
  await one.titleQueue.pause()
  t.has(await other.titleQueue.request(turn('ana')), { status: 'waiting', position: 1 })
  const status = one.titleQueue.check(turn('ana'), WAIT)
  await other.titleQueue.resume()
  t.has(await status, { status: 'granted' })
})

bothWays('turns are prepared by the other version with their data, or fail there', async (t, fleet, a, b) => {
  const front = await fleet.start(a, { titleQueue: { ...TERMS, prepare: 'remote' } })
  const prepared: unknown[] = []
  const prepare = (task: { userId: string }): void => {
    prepared.push(task)
    if (task.userId === 'bob') throw new Error('No device')
  }
  await fleet.start(b, { titleQueue: { ...TERMS, prepare } })

  const turns = [{ ...turn('ana', 'tv'), data: { build: 'é', flags: [1, null] } }, { ...turn('bob'), data: { n: 2 } }]
  for (const asked of turns) await front.titleQueue.request(asked)
  t.has(await front.titleQueue.check(turn('ana', 'tv'), WAIT), { status: 'granted' })
  t.has(await front.titleQueue.check(turn('bob'), WAIT), { status: 'none', reason: 'failed' })
  t.strictSame(prepared, turns.map((asked) => ({ ...asked, attempt: 1 })))
})

bothWays('the versions share one task slot, and take over the task of one that died', async (t, fleet, a, b) => {
  const gate = new Gate()
  const tasks: string[] = []
  let firstSignal: AbortSignal
  const { app: dying, die } = await fleet.startMortal(a, {
    titleQueue: {
      ...TERMS,
      ttl: '2s',
      prepare (_task, { signal }) {
        firstSignal = signal
        return gate.pass()
      }
    }
  })
  await dying.titleQueue.request(turn('ana'))
  await gate.reached

  const heir = await fleet.start(b, {
    titleQueue: {
      ...TERMS,
      ttl: '2s',
      prepare ({ userId, attempt }) {
        tasks.push(`${userId} ${attempt} ${firstSignal.aborted ? 'after' : 'beside'}`)
      }
    }
  })
  await heir.titleQueue.request(turn('bob', 'tv'))
  await die()
  for (const asked of [turn('ana'), turn('bob', 'tv')]) {
    t.has(await heir.titleQueue.check(asked, WAIT), { status: 'granted' })
  }
  t.strictSame(tasks.sort(), ['ana 2 after', 'bob 1 after'])
})

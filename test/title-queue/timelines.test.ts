import Fastify from 'fastify'
import tap, { type Test } from 'tap'
import coordination from '../../index.js'
import { startProcess } from '../support/processes.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { type Order, queueOptions, type Report, type Scenario } from './instance.js'
import { turn } from './support.js'

const TASK_MS = 200
const HOLD_MS = 2400

interface Stage {
  reports: () => Report[]
  /** To the first or the second instance. */
  order: (instance: 0 | 1, order: Order) => void
}

tap.setTimeout(300_000)
const redis = await startRedis()
tap.teardown(redis.stop)

const stages: Record<string, (t: Test, scenario: Scenario) => Promise<Stage>> = {
  async 'in memory' (t, scenario) {
    const reports: Report[] = []
    const app = Fastify()
    t.teardown(() => app.close())
    await app.register(coordination, {
      redis: false,
      titleQueue: queueOptions(scenario, (report) => reports.push(report))
    })
    return { reports: () => reports, order: (_, { method, turn }) => void app.titleQueue[method](turn) }
  },

  async 'on two processes' (t, scenario) {
    const env = { REDIS_URL: redis.url, NAMESPACE: crypto.randomUUID(), SCENARIO: JSON.stringify(scenario) }
    const apps = await Promise.all([0, 1].map(() => startProcess(t, new URL('instance.ts', import.meta.url), env)))
    return {
      reports: () => apps.flatMap((app) => app.messages as Report[]),
      order: (instance, order) => apps[instance]?.send(order)
    }
  }
}

for (const [where, build] of Object.entries(stages)) {
  /** u1 and u2 ask for A, then u3 for B, and the play goes on until u2's hold has expired. */
  async function play (
    t: Test,
    { failing, releasing }: { failing?: string, releasing?: string }
  ): Promise<(event: string) => number> {
    const { reports, order } = await build(t, { options: { hold: HOLD_MS }, taskMs: TASK_MS, failing })
    const timeOf = (event: string): number => reports().find((report) => report.event === event)?.at ?? NaN
    for (const [instance, id] of [
      [0, turn('u1')],
      [1, turn('u2')],
      [0, turn('u3', 'B')]
    ] as const) {
      order(instance, { method: 'request', turn: id })
      await until(() => timeOf(`${id.userId} queued`))
    }
    await until(() => timeOf('u3 granted'))
    if (releasing !== undefined) order(1, { method: 'release', turn: turn(releasing) })
    await until(() => timeOf('u2 expired') && timeOf('u3 expired'))

    t.ok(
      timeOf('u3 task') >= timeOf('u1 task over') && timeOf('u2 task') >= timeOf('u3 task over'),
      'the tasks run as u1, u3, u2'
    )
    t.equal(reports().filter(({ event }) => event.endsWith('task')).length, 3, 'once each')
    for (const user of ['u2', 'u3'])
      t.ok(
        timeOf(`${user} expired`) - timeOf(`${user} task over`) >= HOLD_MS - 2,
        `${user} holds from the end of the task`
      )
    return timeOf
  }

  tap.test(`nobody releases, ${where}`, async (t) => {
    const timeOf = await play(t, {})
    t.ok(timeOf('u3 granted') < timeOf('u1 expired'), 'holding A does not block B')
    t.ok(timeOf('u2 task') - timeOf('u1 task over') >= HOLD_MS - 2, 'u2 waits for the whole hold')
  })

  tap.test(`the first holder releases early, ${where}`, async (t) => {
    const timeOf = await play(t, { releasing: 'u1' })
    t.ok(timeOf('u1 released') > 0)
    t.ok(timeOf('u2 task') - timeOf('u1 task over') < HOLD_MS, 'u2 does not wait for the rest of the hold')
  })

  tap.test(`the first task fails, ${where}`, async (t) => {
    const timeOf = await play(t, { failing: 'u1' })
    t.same([timeOf('u1 failed') > 0, timeOf('u1 granted') > 0], [true, false])
    t.ok(timeOf('u2 granted') < timeOf('u3 expired'))
  })
}

// An instance for tests with several processes. It reports its tasks and changes, and calls the queue when asked to.
import { setTimeout as sleep } from 'node:timers/promises'
import Fastify from 'fastify'
import coordination, { type TitleQueueOptions, type TurnId } from '../../index.js'

export interface Order {
  method: 'request' | 'release'
  turn: TurnId
}

export interface Report {
  /** As in `'u1 task'`, `'u1 granted'` or `'u1 expired'`. */
  event: string
  at: number
}

export interface Scenario {
  options: TitleQueueOptions
  taskMs: number
  /** The user whose task fails. */
  failing?: string
}

export function queueOptions (
  { options, taskMs, failing }: Scenario,
  tell: (report: Report) => void
): TitleQueueOptions {
  const report = (event: string): void => tell({ event, at: Date.now() })
  return {
    ...options,
    async prepare ({ userId }) {
      report(`${userId} task`)
      await sleep(taskMs)
      report(`${userId} task over`)
      if (userId === failing) throw new Error('The device refused')
    },
    onChange: ({ type, userId, reason }) => report(`${userId} ${reason ?? type}`)
  }
}

if (process.env.SCENARIO !== undefined) {
  const app = Fastify()
  const titleQueue = queueOptions(JSON.parse(process.env.SCENARIO), (report) => process.send?.(report))
  await app.register(coordination, {
    redis: process.env.REDIS_URL ?? false,
    namespace: process.env.NAMESPACE,
    titleQueue
  })
  await app.ready()
  process.on('message', ({ method, turn }: Order) => void app.titleQueue[method](turn))
  process.send?.({ event: 'ready', at: Date.now() })
}

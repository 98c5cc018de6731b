import { setTimeout as sleep } from 'node:timers/promises'
import type { Redis } from 'ioredis'
import type { TitleQueue, TitleQueueOptions } from '../../index.js'
import type { Figure } from '../support/figures.js'

const HOLDERS = 100_000
const WAITERS = 10_000
const FILL_BURST = 500
const TITLE = 'seat'

/** Long enough for the other calls to be measured before the holds run out, all within a few seconds. */
const HOLD_MS = 45_000

const turn = (index: number): { userId: string, titleId: string } => ({ userId: `user-${index}`, titleId: TITLE })

/** Measures how long single calls hold Redis, in a title with very many holders. It reads Redis's own SLOWLOG. */
export async function manyHolders (
  start: (options: TitleQueueOptions) => Promise<TitleQueue>, redis: Redis
): Promise<Figure[]> {
  const queue = await start({ capacity: HOLDERS, hold: HOLD_MS, idleTimeout: '1h', maxWaiters: Infinity })
  for (let first = 0; first < HOLDERS + WAITERS; first += FILL_BURST) {
    await Promise.all(Array.from({ length: FILL_BURST }, (_, i) => queue.request(turn(first + i))))
  }
  await redis.config('SET', 'slowlog-log-slower-than', '100')
  await redis.config('SET', 'slowlog-max-len', '100000')

  async function longestOf (what: string, work: () => Promise<unknown>): Promise<Figure> {
    await redis.slowlog('RESET')
    await work()
    const entries = await redis.slowlog('GET', 100_000) as [id: number, at: number, micros: number, args: string[]][]
    const scripts = entries.filter(([, , , [command = '']]) => /^eval/i.test(command))
    const value = scripts.reduce((most, [, , micros]) => Math.max(most, micros), 0) / 1000
    return { name: `${what}, longest script in ms`, value, target: { atMost: 10 } }
  }

  async function untilNoLine (): Promise<void> {
    while ((await queue.line(TITLE, { limit: 1 })).length > 0) await sleep(200)
  }

  return [
    await longestOf('`list`', async () => {
      const { titles } = await queue.list()
      if (titles[0]?.holders.length !== HOLDERS) throw new Error('The listing lacks holders.')
    }),
    await longestOf('`request`, `check`, `extend`, `kick` and `release`', async () => {
      for (let i = 0; i < 100; i++) {
        await queue.request(turn(-1 - i))
        await queue.check(turn(HOLDERS + WAITERS - 1 - i))
        await queue.extend(turn(HOLDERS - 1 - i))
        await queue.kick(turn(i))
        await queue.release(turn(100 + i))
      }
    }),
    await longestOf('`line`, `pause`, `resume` and `configure`', async () => {
      await queue.line(TITLE, { limit: 1000 })
      await queue.pause({ titleId: TITLE })
      await queue.configure(TITLE, { capacity: HOLDERS + WAITERS / 2 })
      await queue.resume({ titleId: TITLE })
      await sleep(1000)
    }),
    await longestOf('the holds running out', () => untilNoLine().then(() => sleep(15_000)))
  ]
}

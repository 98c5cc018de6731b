// Every instance has the timer, and one of them runs each tick. No tick runs twice.
import type { FastifyInstance } from 'fastify'

export async function scheduledJob (app: FastifyInstance, { intervalMs }: { intervalMs: number }): Promise<void> {
  let timer: NodeJS.Timeout | undefined

  const schedule = (tick: number): void => {
    timer = setTimeout(() => {
      schedule(tick + 1)
      // `keep` stops an instance whose clock is late from repeating the tick.
      // For a job that is safe to repeat, `rerun: true` lets another instance take over if this one dies.
      app.dedupe
        .run(`report:${tick}`, () => console.log(`Ran the job for tick ${tick}`), { onDuplicate: 'share', keep: '1h' })
        .catch((err: unknown) => app.log.error({ err }, 'The job failed'))
    }, Math.max(tick * intervalMs - Date.now(), 0))
  }

  app.addHook('onReady', async () => schedule(Math.ceil(Date.now() / intervalMs)))
  app.addHook('preClose', async () => clearTimeout(timer))
}

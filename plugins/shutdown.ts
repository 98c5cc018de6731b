import type { FastifyInstance } from 'fastify'
import type { Store } from '../core/runtime/runtime.js'

const SWEEP_MS = 25

/** Ties `store` to the steps of `app.close()`. */
export function closeWithApp (app: FastifyInstance, store: Store): void {
  let sweep: NodeJS.Timeout | undefined

  app.addHook('preClose', async () => {
    store.lifecycle.beginClosing()
    store.awaitCallsInFlight()
    // The server closes idle connections only once. One whose request ends later would hold it open until its keep-alive runs out.
    const server: Partial<typeof app.server> = app.server
    sweep = setInterval(() => server.closeIdleConnections?.(), SWEEP_MS).unref()
    // Close handlers run newest first, so one added now drains the work while the app's database and the like are still open.
    // Draining here instead would hit the plugin time-out, and `addHook` is refused by now.
    const boot: FastifyInstance & { onClose?: (handler: () => Promise<void>) => void } = app
    boot.onClose?.(() => store.lifecycle.drain())
  })

  app.addHook('onClose', async () => {
    clearInterval(sweep)
    await store.close()
  })
}

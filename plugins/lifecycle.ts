import type { FastifyInstance } from 'fastify'
import { detectTelemetry } from '../core/common/telemetry.js'
import type { Runtime } from '../core/runtime/runtime.js'

const SWEEP_MS = 25

/** How long connecting may take, so that it fails with its cause before Fastify's own time-out does without one. */
export function bootLimitOf (app: FastifyInstance): number {
  return 0.8 * (app.initialConfig.pluginTimeout || Infinity)
}

/** Looks for an SDK now, and again when `app` gets ready: a meter that is taken before its SDK starts stays mute. */
export function watchForTelemetry (app: FastifyInstance): void {
  detectTelemetry()
  app.addHook('onReady', async () => detectTelemetry())
}

/** Ties `runtime` to the steps of `app.close()`. */
export function closeWithApp (app: FastifyInstance, runtime: Runtime): void {
  let sweep: NodeJS.Timeout | undefined

  app.addHook('preClose', async () => {
    runtime.beginClosing()
    // The server closes idle connections only once. One whose request ends later would hold it open until its keep-alive runs out.
    const server: Partial<typeof app.server> = app.server
    sweep = setInterval(() => server.closeIdleConnections?.(), SWEEP_MS).unref()
    // Close handlers run newest first, so one added now drains the work while the app's database and the like are still open.
    // Draining here instead would hit the plugin time-out, and `addHook` is refused by now.
    const boot: FastifyInstance & { onClose?: (handler: () => Promise<void>) => void } = app
    boot.onClose?.(() => runtime.lifecycle.drain())
  })

  app.addHook('onClose', async () => {
    clearInterval(sweep)
    await runtime.close()
  })
}

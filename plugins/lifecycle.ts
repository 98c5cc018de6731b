import type { FastifyInstance } from 'fastify'
import { detectTelemetry } from '../core/common/telemetry.js'
import type { Runtime } from '../core/runtime/runtime.js'

const CLOSE_IDLE_EVERY_MS = 25

/**
 * Gives the time that connecting may take. It is less than Fastify's plugin time-out, so that a failed boot reports
 * why the connection failed, which Fastify's own error would not.
 */
export function bootLimitOf (app: FastifyInstance): number {
  return 0.8 * (app.initialConfig.pluginTimeout || Infinity)
}

/**
 * Looks for an OpenTelemetry SDK now, and again when `app` gets ready, because a meter that was created before its SDK
 * started records nothing.
 */
export function watchForTelemetry (app: FastifyInstance): void {
  detectTelemetry()
  app.addHook('onReady', async () => detectTelemetry())
}

/** Ties `runtime` to the stages of `app.close()`. */
export function closeWithApp (app: FastifyInstance, runtime: Runtime): void {
  let idleTimer: NodeJS.Timeout | undefined

  app.addHook('preClose', async () => {
    runtime.beginClosing()
    // The server closes idle connections only once. A connection that becomes idle later would keep the server open
    // until its keep-alive ran out, so they are closed repeatedly.
    const server: Partial<typeof app.server> = app.server
    idleTimer = setInterval(() => server.closeIdleConnections?.(), CLOSE_IDLE_EVERY_MS).unref()
    // Close handlers run newest first, so one that is added now drains the work while the app's database is still open.
    // Draining in this hook would hit the plugin time-out, and Fastify refuses `addHook` by now.
    const boot: FastifyInstance & { onClose?: (handler: () => Promise<void>) => void } = app
    boot.onClose?.(() => runtime.lifecycle.drain())
  })

  app.addHook('onClose', async () => {
    clearInterval(idleTimer)
    await runtime.close()
  })
}

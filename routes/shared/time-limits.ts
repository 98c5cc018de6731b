import type { FastifyInstance, FastifyReply } from 'fastify'
import { LONGEST_TIMER } from '../../core/common/durations.js'
import type { Clock } from '../../core/runtime/clock.js'
import { now } from '../../core/runtime/time.js'
import { onClose } from '../../plugins/guard/connection.js'
import { httpError } from './refusals.js'

/** A stream or long poll ends after 24 days, since `handlerTimeout` cannot be much longer, nor be turned off. */
export const LONGEST_RESPONSE_MS = 24 * 24 * 60 * 60 * 1000

/** The member of a route's `config` that says how long it may hold its response open on purpose. */
export const WAITS_FOR = Symbol('fastify-coordination.waitsFor')

/** Adds each route's own wait to the app's `handlerTimeout`, whose timer also runs while a stream is being sent. */
export function extendHandlerTimeouts (scope: FastifyInstance): void {
  const appConfig: object & { handlerTimeout?: number } = scope.initialConfig
  scope.addHook('onRoute', (route) => {
    const { [WAITS_FOR]: waitsFor = 0 }: object & { [WAITS_FOR]?: number } = route.config ?? {}
    const limit = route.handlerTimeout ?? appConfig.handlerTimeout ?? 0
    if (limit > 0 && waitsFor > 0) route.handlerTimeout = Math.min(limit + waitsFor, LONGEST_TIMER)
  })
}

/** An HTTP/1 socket or an HTTP/2 session. */
interface Connection {
  timeout?: number | undefined
  setTimeout (ms: number): unknown
}

/**
 * Keeps `connectionTimeout` and `http2SessionTimeout` from ending a response that is silent on purpose. Their timer
 * is restarted regularly and never cleared, since other responses share the connection.
 */
export function preventIdleTimeout (reply: FastifyReply, clock: Clock): void {
  const raw: { socket: Connection, stream?: { session?: Connection } } = reply.request.raw
  const connection = raw.stream?.session ?? raw.socket
  if (!connection?.timeout) return

  const alarm = clock.alarm(restart)
  function restart (): void {
    const { timeout } = connection
    if (!timeout) return
    connection.setTimeout(timeout)
    alarm.set(now() + timeout / 2)
  }
  restart()
  onClose(reply, () => alarm.clear())
}

/** Aborts when the client leaves before its answer. The reason is a 4xx, so that Fastify does not log it as a fault. */
export function hangUpSignal (reply: FastifyReply): AbortSignal {
  const controller = new AbortController()
  onClose(reply, () => {
    if (!reply.raw.writableEnded) controller.abort(httpError(499, 'The client closed the connection.'))
  })
  return controller.signal
}

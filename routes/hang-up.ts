import type { FastifyReply } from 'fastify'
import { httpError } from './refusals.js'

/** Aborts when the client leaves before its answer. The reason is a 4xx, so that Fastify does not log it as a fault. */
export function hangUpSignal ({ raw }: Pick<FastifyReply, 'raw'>): AbortSignal {
  const controller = new AbortController()
  const onClose = (): void => {
    if (!raw.writableEnded) controller.abort(httpError(499, 'The client closed the connection.'))
  }
  if (raw.destroyed) onClose()
  else raw.once('close', onClose)
  return controller.signal
}

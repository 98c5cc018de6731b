import type { FastifyReply } from 'fastify'
import { onClose } from '../../plugins/guard/connection.js'
import { httpError } from './refusals.js'

/** Aborts when the client leaves before its answer. The reason is a 4xx, so that Fastify does not log it as a fault. */
export function hangUpSignal (reply: FastifyReply): AbortSignal {
  const controller = new AbortController()
  onClose(reply, () => {
    if (!reply.raw.writableEnded) controller.abort(httpError(499, 'The client closed the connection.'))
  })
  return controller.signal
}

import type { FastifyInstance } from 'fastify'
import { setRetryAfter } from '../../plugins/guard/index.js'

/** Keeps every response in the scope of `app` out of caches, and adds `Retry-After` to refusals that have a delay. */
export function addResponseHeaders (app: FastifyInstance): void {
  app.addHook('onError', (_request, reply, error, done) => {
    setRetryAfter(reply, error)
    done()
  })

  // This is set in `onSend`, because an earlier hook would miss the refusals of the app's own authentication.
  app.addHook('onSend', (_request, reply, payload, done) => {
    reply.header('cache-control', 'no-store')
    done(null, payload)
  })
}

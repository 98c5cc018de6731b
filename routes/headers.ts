import type { FastifyInstance } from 'fastify'
import { setRetryAfter } from '../plugins/guard/index.js'

/** Keeps every answer in the scope of `app` out of caches, and passes on when a refused request can be retried. */
export function addAnswerHeaders (app: FastifyInstance): void {
  app.addHook('onError', (_request, reply, error, done) => {
    setRetryAfter(reply, error)
    done()
  })

  // An earlier hook would miss the refusals of the app's own authentication.
  app.addHook('onSend', (_request, reply, payload, done) => {
    reply.header('cache-control', 'no-store')
    done(null, payload)
  })
}

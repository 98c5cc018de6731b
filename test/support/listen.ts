import type { FastifyInstance } from 'fastify'

/** Serves `app` on a free loopback port and gives its base URL. An app that listens already keeps its port. */
export async function listen (app: FastifyInstance): Promise<string> {
  if (!app.server.listening) await app.listen({ host: '127.0.0.1', port: 0 })
  return app.listeningOrigin
}

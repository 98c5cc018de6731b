import Fastify, { type FastifyInstance, type FastifyRequest, type LightMyRequestResponse } from 'fastify'
import type { Test } from 'tap'
import coordination, { type TitleQueueOptions, titleRoutes, type TitleRoutesOptions } from '../../index.js'

type Headers = Record<string, string>

/** Stands in for an app's authentication. */
export const userFromHeader = (request: FastifyRequest): string | undefined => request.headers['x-user']?.toString()

export function post (
  app: FastifyInstance,
  url: string,
  payload?: object,
  headers: Headers = {}
): Promise<LightMyRequestResponse> {
  return app.inject({ method: 'POST', url, payload, headers })
}

export function check (app: FastifyInstance, query: Headers, headers: Headers = {}): Promise<LightMyRequestResponse> {
  return app.inject({ url: '/check-access', query, headers })
}

/** An app in memory that is not ready yet, and the warnings and errors that it logs. */
export async function bareApp (
  t: Test,
  titleQueue: TitleQueueOptions = {}
): Promise<{ app: FastifyInstance, logged: string[] }> {
  const logged: string[] = []
  const app = Fastify({
    forceCloseConnections: true,
    logger: { level: 'warn', stream: { write: (line: string) => logged.push(line) } }
  })
  t.teardown(() => app.close())
  await app.register(coordination, { redis: false, titleQueue })
  return { app, logged }
}

/** An app in memory that serves the title routes. */
export async function routesApp (
  t: Test,
  options: Partial<TitleRoutesOptions> = {},
  titleQueue: TitleQueueOptions = {}
): Promise<FastifyInstance> {
  const { app } = await bareApp(t, titleQueue)
  await app.register(titleRoutes, { user: 'trusted', ...options })
  return app
}

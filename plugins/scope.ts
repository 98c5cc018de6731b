import type { FastifyInstance } from 'fastify'

/** True once for each `mark`, and then never in that scope or one inside it. For what several plugins, or stores, need once. */
export function isFirstInScope (app: FastifyInstance, mark: symbol): boolean {
  if (app.hasDecorator(mark)) return false
  app.decorate(mark, true)
  return true
}

import type { FastifyInstance } from 'fastify'

/**
 * Returns true the first time that it is called with `mark`, and afterwards false in that scope and those inside it.
 * Plugins use it to add a shared hook or decorator only once.
 */
export function isFirstInScope (app: FastifyInstance, mark: symbol): boolean {
  if (app.hasDecorator(mark)) return false
  app.decorate(mark, true)
  return true
}

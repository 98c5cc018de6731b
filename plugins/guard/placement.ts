import type { RouteOptions } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import { plainName } from '../../core/common/spelling.js'

/** Every guard that has been made. */
export const guards = new WeakSet<object>()

const BEFORE_HANDLER = new Set(['onRequest', 'preValidation', 'preHandler'])

/** The names of Fastify's hooks, as `plainName` gives them. */
const HOOK = /^(on(request(abort)?|send|response|error|timeout)|pre(parsing|validation|handler|serialization))s?$/

/** Throws if a route's options have a guard in a place where it would guard nothing. */
export function assertGuardsCanRun (route: RouteOptions): void {
  for (const [path, options] of [['', route], ['config.', route.config ?? {}]] as const) {
    for (const [name, value] of Object.entries(options)) {
      const isWrongPlace = HOOK.test(plainName(name)) && !BEFORE_HANDLER.has(path + name)
      if (!isWrongPlace || ![value].flat().some((hook) => guards.has(hook))) continue
      throw new InvalidOption(`The route ${String(route.method)} ${route.url} has a guard in "${path}${name}", `
        + 'where it guards nothing. Put it in the option "preHandler".')
    }
  }
}

/** Throws unless a guard was called as Fastify calls a `preHandler`. */
export function assertCalledAsHook (done: unknown): void {
  if (typeof done === 'function') return
  throw new InvalidOption('A guard is a "preHandler" hook that takes a callback, so it cannot be awaited. To run it '
    + 'for some requests only, write: (request, reply, done) => wanted(request) ? guard(request, reply, done) : done()')
}

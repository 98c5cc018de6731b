import type { FastifyInstance, FastifyReply, RouteOptions } from 'fastify'
import { InvalidOption } from '../../core/common/errors.js'
import { reportSlip } from '../../core/common/slips.js'
import { plainName } from '../../core/common/spelling.js'

/** Every guard that has been made. */
const guards = new WeakSet<object>()

/** The lifecycles of the apps that have booted. */
const booted = new WeakSet<object>()

const BEFORE_HANDLER = new Set(['onRequest', 'preValidation', 'preHandler'])

/** The names of Fastify's hooks, as `plainName` gives them. */
const HOOK = /^(on(request(abort)?|send|response|error|timeout)|pre(parsing|validation|handler|serialization))s?$/

/** Notes when the guards that belong to `lifecycle` have all been put in their places. */
export function noteBoot (app: FastifyInstance, lifecycle: object): void {
  app.addHook('onReady', async () => void booted.add(lifecycle))
}

/**
 * Makes a guard known to the checks of this file. Whoever gets a value back from a hook looks for its `then`. After the
 * boot, that is the only sign of a hook which returns the guard and does not call it.
 */
export function watchPlacement (guard: object, lifecycle: object): void {
  guards.add(guard)
  Object.defineProperty(guard, 'then', {
    get () {
      if (!booted.has(lifecycle)) return
      reportSlip('returned guard', 'a guard was returned from a function after the boot. If a hook returned it, it '
      + 'guards nothing. Write `preHandler: guard`.')
    }
  })
}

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

/** Throws unless a guard was given a callback, and reports one that comes too late. */
export function assertCalledAsHook (reply: FastifyReply, done: unknown): void {
  // Fastify only logs what an `onResponse` hook throws, and an app may have no logger.
  if (reply.sent) {
    reportSlip('late guard', 'a guard ran after the response, where it guards nothing. Make it a "preHandler".')
  }
  if (typeof done === 'function') return
  throw new InvalidOption('A guard is a "preHandler" hook that takes a callback, so it cannot be awaited. To run it '
    + 'for some requests only, write: (request, reply, done) => wanted(request) ? guard(request, reply, done) : done()')
}

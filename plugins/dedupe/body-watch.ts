import type { FastifyInstance, preParsingHookHandler } from 'fastify'
import type { Guard } from '../guard/index.js'
import { announcesBody, RawBody, WITHOUT_BODY } from './raw-body.js'

const watchAnyBody: preParsingHookHandler = (request, _reply, payload, done) => {
  if (announcesBody(request)) RawBody.watch(request, payload)
  done()
}

/**
 * A body is parsed before its guard runs, so it has to be watched from earlier on. This finds the routes on which a
 * dedupe guard can run, and leaves the others alone.
 */
export class BodyWatch {
  /** For each guard, whether it has been found in a route's options or given to `addHook`. */
  readonly #isPlaced = new WeakMap<object, boolean>()
  /** A guard that has not been found is called by some other hook, and so may run on any route. */
  #unplaced = 0

  constructor (app: FastifyInstance) {
    app.addHook('onRoute', (route) => {
      const hooks = [route.onRequest, route.preValidation, route.preHandler].flat()
      const isGuarded = hooks.filter((hook) => this.#place(hook)).length > 0
      if ([route.method].flat().every((method) => WITHOUT_BODY.has(method))) return

      const limit = route.bodyLimit ?? app.initialConfig.bodyLimit
      const watchBody: preParsingHookHandler = (request, _reply, payload, done) => {
        if (isGuarded || this.#unplaced > 0 || RawBody.isWatched(request)) RawBody.watch(request, payload, limit)
        done()
      }
      // As the route's last `preParsing` hook, this sees a body after any decompression.
      route.preParsing = [route.preParsing ?? [], watchBody].flat()
    })

    const { addHook } = app
    const place = (hook: unknown): boolean => this.#place(hook)
    app.addHook = function (this: FastifyInstance, ...args: unknown[]) {
      if (place(args[1])) this.addHook('preParsing', watchAnyBody)
      return Reflect.apply(addHook, this, args)
    }
  }

  add (guard: Guard): Guard {
    this.#isPlaced.set(guard, false)
    this.#unplaced++
    return guard
  }

  /** Notes that `hook` has been found, and gives whether it is a guard. */
  #place (hook: unknown): boolean {
    if (typeof hook !== 'function' || !this.#isPlaced.has(hook)) return false
    if (this.#isPlaced.get(hook) === false) this.#unplaced--
    this.#isPlaced.set(hook, true)
    return true
  }
}

import type { FastifyInstance, FastifyRequest } from 'fastify'
import type { InputCheck } from '../ignored-input.js'
import { httpError } from '../refusals.js'
import { refuseCrossSite } from './cross-site.js'
import type { TitleAdminRoutesOptions } from './options.js'

const badInput = new WeakMap<FastifyRequest, unknown>()

/** Keeps the routes in the scope of `app` for operators. They need `attachValidation`, so that a 403 comes before a 400. */
export function restrictAccess (app: FastifyInstance, authorize: TitleAdminRoutesOptions['authorize']): void {
  app.addHook('onRequest', async (request) => {
    if (request.method === 'POST') refuseCrossSite(request)
  })

  // Not sooner, since the app's authentication may be a preHandler too.
  app.addHook('preHandler', async (request) => {
    if (await authorize(request) !== true) throw httpError(403, 'Only an operator may do this.')
    const invalid = badInput.get(request) ?? request.validationError
    if (invalid !== undefined) throw invalid
  })
}

/** A `preValidation` hook that runs `checks`, and keeps a refusal back until the caller is authorized. */
export function checkInput (...checks: InputCheck[]): InputCheck {
  return async (request) => {
    try {
      for (const check of checks) await check(request)
    } catch (error) {
      badInput.set(request, error)
    }
  }
}

import type { RateLimitPluginOptions } from '@fastify/rate-limit'
import { duration } from '../../core/common/durations.js'
import { describe, InvalidOption } from '../../core/common/errors.js'
import { boolean, callback, type Check, integer, isRecord, label, oneOf, refuse } from '../../core/common/options.js'

const orCallback = (check: Check<unknown>): Check<unknown> => (value, name) => typeof value === 'function' ? value : check(value, name)
const object: Check<unknown> = (value, name) => isRecord(value) ? value : refuse(name, 'an object', value)
const list: Check<unknown> = (value, name) => Array.isArray(value) ? value : refuse(name, 'an array or a function', value)

/** @fastify/rate-limit puts its own default in place of a bad value, which would quietly loosen the limit. */
const checks = new Map<string, Check<unknown>>(Object.entries({
  max: orCallback(integer({ min: 0 })),
  timeWindow: orCallback(duration()),
  ban: integer({ min: -1 }),
  allowList: orCallback(list),
  keyGenerator: callback(),
  ipv6Subnet: integer({ min: 0, max: 128 }),
  hook: oneOf('onRequest', 'preParsing', 'preValidation', 'preHandler'),
  skipOnError: boolean,
  errorResponseBuilder: callback(),
  onExceeding: callback(),
  onExceeded: callback(),
  onBanReach: callback(),
  enableDraftSpec: boolean,
  addHeaders: object,
  addHeadersOnExceeding: object,
  store: callback(),
  redis: object,
  nameSpace: label,
  cache: integer(),
  groupId: label,
  continueExceeding: boolean,
  exponentialBackoff: boolean
}))

/** Checks the `rateLimit` option. */
export const rateLimitOptions: Check<RateLimitPluginOptions | false> = (value, name) => {
  if (value === false) return false
  if (!isRecord(value)) return refuse(name, 'options of @fastify/rate-limit, or false', value)

  const given = Object.entries(value).filter(([, option]) => option !== undefined)
  const options: RateLimitPluginOptions = Object.fromEntries(given.map(([key, option]) => {
    const check = checks.get(key)
    if (check === undefined) throw new InvalidOption(`Unknown option ${describe(`${name}.${key}`)}; the options are: ${[...checks.keys()].join(', ')}`)
    return [key, check(option, `${name}.${key}`)]
  }))

  for (const key of ['continueExceeding', 'exponentialBackoff'] as const) {
    if (options[key] === true && options.store === undefined && options.redis === undefined) {
      throw new InvalidOption(`Option "${name}.${key}" needs "${name}.redis" or "${name}.store", since the suite's windows never move`)
    }
  }
  if ((options.hook ?? 'preHandler') !== 'preHandler' && options.keyGenerator === undefined) {
    throw new InvalidOption(`Option "${name}.hook" needs "${name}.keyGenerator", since the user is not known before preHandler`)
  }
  return options
}

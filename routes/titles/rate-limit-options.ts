import type { RateLimitPluginOptions } from '@fastify/rate-limit'
import { duration } from '../../core/common/durations.js'
import { describe, InvalidOption } from '../../core/common/errors.js'
import { boolean, callback, type Check, integer, isRecord, oneOf, refuse } from '../../core/common/options.js'
import { misspeltName, plainName } from '../../core/common/spelling.js'

function orCallback (check: Check<unknown>): Check<unknown> {
  return (value, name) => typeof value === 'function' ? value : check(value, name)
}

/**
 * The options that decide how strict the limit is. @fastify/rate-limit replaces a bad value with its own default, and
 * ignores a misspelt name. Either would quietly loosen the limit, so both are refused here.
 */
const limitChecks = new Map(Object.entries<Check<unknown>>({
  max: orCallback(integer({ min: 0 })),
  timeWindow: orCallback(duration()),
  ban: integer({ min: -1 }),
  allowList: orCallback((value, name) => Array.isArray(value) ? value : refuse(name, 'an array or a function', value)),
  keyGenerator: callback(),
  ipv6Subnet: integer({ min: 0, max: 128 }),
  hook: oneOf('onRequest', 'preParsing', 'preValidation', 'preHandler'),
  store: callback(),
  redis: (value, name) => isRecord(value) ? value : refuse(name, 'an object', value),
  continueExceeding: boolean,
  exponentialBackoff: boolean
}))

/** What other limiters, and this suite's quotas, call the same settings. */
const SYNONYMS = new Map([
  ['limit', 'max'],
  ['points', 'max'],
  ['maxrequests', 'max'],
  ['window', 'timeWindow'],
  ['windowms', 'timeWindow'],
  ['timewindowms', 'timeWindow'],
  ['duration', 'timeWindow'],
  ['interval', 'timeWindow'],
  ['key', 'keyGenerator']
])

/** Checks the `rateLimit` option. Names that are not in `limitChecks` pass through to @fastify/rate-limit. */
export const checkRateLimit: Check<RateLimitPluginOptions | false> = (value, name) => {
  if (value === false) return false
  if (!isRecord(value)) return refuse(name, 'options of @fastify/rate-limit, or false', value)

  const given = Object.entries(value).filter(([, option]) => option !== undefined)
  const options: RateLimitPluginOptions = Object.fromEntries(given.map(([key, option]) => {
    const check = limitChecks.get(key)
    if (check !== undefined) return [key, check(option, `${name}.${key}`)]
    const meant = SYNONYMS.get(plainName(key)) ?? misspeltName(key, [...limitChecks.keys()])
    if (meant === undefined) return [key, option]
    throw new InvalidOption(`Unknown option ${describe(`${name}.${key}`)}; did you mean "${name}.${meant}"?`)
  }))
  assertConsistent(options, name)
  return options
}

/** Refuses options that cannot work with the way in which the title routes count requests. */
function assertConsistent (options: RateLimitPluginOptions, name: string): void {
  if (options.global !== undefined) {
    throw new InvalidOption(`Option "${name}.global" cannot be set, since the limit covers exactly the title routes`)
  }
  for (const key of ['continueExceeding', 'exponentialBackoff'] as const) {
    if (options[key] === true && options.store === undefined && options.redis === undefined) {
      throw new InvalidOption(`Option "${name}.${key}" needs "${name}.redis" or "${name}.store", since the suite's `
        + 'windows never move')
    }
  }
  if ((options.hook ?? 'preHandler') !== 'preHandler' && options.keyGenerator === undefined) {
    throw new InvalidOption(`Option "${name}.hook" needs "${name}.keyGenerator", since the user is not known before `
      + 'preHandler')
  }
}

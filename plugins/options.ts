import type { FastifyBaseLogger } from 'fastify'
import { type Checks, readOptions, unknownName } from '../core/common/options.js'

/** What Fastify and @fastify/autoload put among a plugin's options. */
const REGISTER_OPTIONS = new Set(['prefix', 'logLevel', 'logSerializers', 'name', 'dependencies', 'encapsulate'])

/**
 * Gives the options that `checks` has a name for, and warns of the others. At the top level of `register` an unknown
 * name cannot be an error, since apps and loaders pass one object to many plugins.
 */
export function knownOptions (log: FastifyBaseLogger, given: object, checks: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(given).filter(([name]) => {
    if (!Object.hasOwn(checks, name) && !REGISTER_OPTIONS.has(name)) log.warn(unknownName(name, checks))
    return Object.hasOwn(checks, name)
  }))
}

/** Reads a plugin's options as `readOptions` does, except that an unknown name only warns. */
export function readPluginOptions<Settings extends object> (
  log: FastifyBaseLogger, given: object, checks: Checks<Settings>, defaults: NoInfer<Partial<Settings>>
): Settings {
  return readOptions(knownOptions(log, given, checks), checks, defaults)
}

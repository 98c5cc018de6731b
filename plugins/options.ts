// Apps and loaders such as @fastify/autoload pass one object to many plugins, so at the top level of `register` an
// unknown name cannot be an error. Only a name that was probably meant for us stops the boot.
import { describe, InvalidOption } from '../core/common/errors.js'
import { type Checks, readOptions } from '../core/common/options.js'
import { misspeltName, plainName } from '../core/common/spelling.js'

/** Names that people expect a plugin to have, each with the end of a sentence that says where it belongs. */
export type Misplaced = Record<string, string>

/** What people add to a name, as in `redisUrl` and `ttlMs`. */
const ENDING = /(ur[il]|host|client|connection|options|opts|config|ms|secs?|seconds)$/

/** Gives the options that `checks` has a name for. Throws `INVALID_OPTION` for what looks like a mistake for one. */
export function knownOptions (given: object, checks: object, misplaced: Misplaced = {}): Record<string, unknown> {
  const ours = Object.keys(checks)
  // Beside `redis` itself, a `redisUrl` is meant for another plugin.
  const absent = ours.filter((name) => !(name in given))

  for (const name of Object.keys(given).filter((name) => !ours.includes(name))) {
    if (Object.hasOwn(misplaced, name)) throw new InvalidOption(`Option ${describe(name)} ${misplaced[name]}`)
    const meant = misspeltName(name, ours) ?? misspeltName(plainName(name).replace(ENDING, ''), absent)
    if (meant !== undefined) {
      throw new InvalidOption(`Unknown option ${describe(name)}, which would be ignored. Write "${meant}" if you mean `
        + 'that one, and otherwise do not pass it to this plugin.')
    }
  }
  return Object.fromEntries(Object.entries(given).filter(([name]) => ours.includes(name)))
}

/** Reads a plugin's options as `readOptions` does, but with the rules of `knownOptions` for unknown names. */
export function readPluginOptions<Settings extends object> (
  given: object, checks: Checks<Settings>, defaults: NoInfer<Partial<Settings>>, misplaced?: Misplaced
): Settings {
  return readOptions(knownOptions(given, checks, misplaced), checks, defaults)
}

/** Gives each of `names` the same advice. */
export function misplacedAll (names: readonly string[], advice: (name: string) => string): Misplaced {
  return Object.fromEntries(names.map((name) => [name, advice(name)]))
}

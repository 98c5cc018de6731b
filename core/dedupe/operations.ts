import { InvalidOption } from '../common/errors.js'
import { type Key, toKey } from '../common/keys.js'
import { type Check, type Checks, isRecord, label, oneOf, readOptions } from '../common/options.js'
import { matcherOf, pageChecks, pageDefaults } from '../store/pages.js'
import type { Store } from '../store/store.js'
import type { DedupeBackend, Expected } from './backend.js'
import { type FindConstraints, keysFor, type Place, readKey } from './keys.js'
import { idChecks } from './options.js'
import { errorFor, type Outcome, OutcomeKind } from './outcomes.js'
import { responseOutcome } from './resolution.js'
import { isIn, resolutionToken, stateOf } from './states.js'
import type { Dedupe, DedupeListState } from './types.js'
import { valueEnding } from './values.js'

const OF_RUN = { route: undefined, scope: undefined, constraints: undefined }

const oneState = oneOf<DedupeListState>('running', 'kept', 'unknown', 'failed')
const states: Check<DedupeListState[]> = (value, name) => [value].flat().map((one) => oneState(one, name))
const attempt: Check<string | undefined> = label

const listChecks = { ...pageChecks, state: states, scope: (value: unknown): string => toKey(value, 'The scope') }
const listDefaults = { ...pageDefaults, state: states(['running', 'kept', 'unknown'], 'state'), scope: '' }
const forgetChecks = { ...idChecks, attempt, only: oneOf<'unknown' | 'failed' | undefined>('unknown', 'failed') }
const resolveChecks: typeof idChecks & Checks<{ attempt: string | undefined, response: unknown, value: unknown }> = {
  ...idChecks,
  attempt,
  response: (value) => value,
  value: (value) => value
}

/** Gives text as it stands inside a key, which is JSON. */
const inKey = (text: string): string => JSON.stringify(text).slice(1, -1)

function valueOutcome (value: unknown, maxBytes: number): Outcome {
  const outcome = valueEnding(value, maxBytes).encode('kept')
  if (outcome.startsWith(OutcomeKind.value)) return outcome
  throw new InvalidOption(`Option "value" ${outcome.slice(1)}`, { cause: errorFor(outcome) })
}

/** Gives the methods with which operators look at IDs and settle them. */
export function createOperations (
  store: Store, backend: DedupeBackend, maxBytes: number, findConstraints: FindConstraints
): Omit<Dedupe, 'run'> {
  const { lifecycle } = store

  /** Calls `operation` for each key that the operator means, and gives its results other than `false`. */
  async function atEachKey<T> (id: Key, place: Place, operation: (key: string) => Promise<T | false>): Promise<T[]> {
    const constraints = place.route === undefined ? [] : findConstraints(place.route, place.constraints)
    // Without the constraints that its route needs, an ID can still name a record from before 2.0.
    const keys = keysFor(id, place, constraints ?? [{}])
    lifecycle.assertUsable()
    const answers: (T | false)[] = await Promise.all(keys.map(operation))
    const results = answers.filter((answer): answer is T => answer !== false)
    if (constraints !== undefined || results.length > 0) return results
    throw new InvalidOption(`An ID of ${place.route} belongs to its request's values for the route's constraints. `
      + 'Give them as list() shows them, such as `constraints: { host: \'a.example\' }`.')
  }

  /**
   * Gives what the store must check for a change to an ID in one of the `wanted` states, or in any if none are given.
   * Gives `false` if the ID is no longer as the operator saw it. An unknown outcome can still become known, whereas a
   * run that has failed stays so.
   */
  async function expectedAt (key: string, wanted: DedupeListState[], run?: string): Promise<Expected | false> {
    if (run === undefined && !wanted.includes('failed')) return { unknown: wanted.length > 0 }
    const standing = await backend.inspect(key)
    if (standing === false) return false
    const state = stateOf(standing)
    if (state.attempt !== (run ?? state.attempt) || (wanted.length > 0 && !isIn(wanted, standing))) return false
    return { unknown: state.state === 'unknown', token: standing.token }
  }

  return {
    async list (options) {
      const { state: wanted, prefix, scope, search, ...page } = readOptions(options, listChecks, listDefaults)
      const isSought = matcherOf({ prefix: '', search })
      lifecycle.assertUsable()
      return backend.list({
        ...page,
        prefix: '[',
        // This spares the store most keys. The rest are sifted by their parts.
        search: inKey(search || scope || prefix),
        async describe (key) {
          const named = readKey(key)
          if (named === undefined || !named.id.startsWith(prefix) || (scope && named.scope !== scope)) return undefined
          const parts = [named.id, named.scope ?? '', named.route ?? '', ...Object.values(named.constraints ?? {})]
          const standing = parts.some(isSought) && await backend.inspect(key)
          return standing && isIn(wanted, standing) ? { ...named, ...stateOf(standing) } : undefined
        }
      })
    },

    async inspect (id, options) {
      const found = await atEachKey(id, readOptions(options, idChecks, OF_RUN), (key) => backend.inspect(key))
      const standing = found.find((one) => isIn(['unknown', 'failed'], one)) ?? found[0]
      return standing === undefined ? null : stateOf(standing)
    },

    async resolve (id, options) {
      const unset = { attempt: undefined, response: undefined, value: undefined }
      const given = readOptions(options, resolveChecks, { ...OF_RUN, ...unset })
      const [needed, other] = given.route === undefined ? ['value', 'response'] : ['response', 'value']
      if (!isRecord(options) || !(needed in options) || other in options) {
        throw new InvalidOption('resolve() needs "route" and "response" for a guard\'s ID, or else "value"')
      }
      const { value, response, attempt: run } = given
      const outcome = needed === 'value' ? valueOutcome(value, maxBytes) : responseOutcome(response, maxBytes)
      const resolved = await atEachKey(id, given, async (key) => {
        const expected = await expectedAt(key, run === undefined ? ['unknown'] : ['unknown', 'failed'], run)
        return expected && backend.resolve(key, expected, resolutionToken(store.newToken()), outcome)
      })
      return resolved.length > 0
    },

    async forget (id, options) {
      const unset = { attempt: undefined, only: undefined }
      const { only, attempt: run, ...given } = readOptions(options, forgetChecks, { ...OF_RUN, ...unset })
      const forgotten = await atEachKey(id, given, async (key) => {
        const expected = await expectedAt(key, only === undefined ? [] : [only], run)
        return expected && backend.forget(key, expected)
      })
      return forgotten.length > 0
    }
  }
}

import { InvalidOption } from '../common/errors.js'
import type { Key } from '../common/keys.js'
import { type Checks, isRecord, oneOf, readOptions } from '../common/options.js'
import { pageChecks, pageDefaults } from '../store/pages.js'
import type { Store } from '../store/store.js'
import type { DedupeBackend, Standing } from './backend.js'
import { type FindConstraints, keysFor, type Place, readKey } from './keys.js'
import { idChecks } from './options.js'
import { errorFor, type Outcome, OutcomeKind } from './outcomes.js'
import { responseOutcome } from './resolution.js'
import { statusIn } from './stored-response.js'
import type { Dedupe, DedupeState } from './types.js'
import { valueEnding } from './values.js'

const OF_RUN = { route: undefined, scope: undefined, constraints: undefined }

const listChecks = { ...pageChecks, state: oneOf<DedupeState['state'] | undefined>('running', 'kept', 'unknown') }
const forgetChecks = { ...idChecks, only: oneOf<'unknown' | undefined>('unknown') }
const resolveChecks: typeof idChecks & Checks<{ response: unknown, value: unknown }> = {
  ...idChecks,
  response: (value) => value,
  value: (value) => value
}

function stateOf ({ claimed, outcomeStart }: Standing): DedupeState['state'] {
  if (outcomeStart === '') return claimed ? 'running' : 'unknown'
  return outcomeStart === OutcomeKind.timedOut ? 'unknown' : 'kept'
}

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

  return {
    async list (options) {
      const { state: wanted, prefix, ...page } = readOptions(options, listChecks, { ...pageDefaults, state: undefined })
      lifecycle.assertUsable()
      return backend.list({
        ...page,
        prefix: '[',
        ...prefix !== '' && { contains: JSON.stringify(prefix).slice(0, -1) },
        async describe (key) {
          const named = readKey(key)
          const standing = named?.id.startsWith(prefix) === true && await backend.inspect(key)
          if (named === undefined || standing === false) return undefined
          const state = stateOf(standing)
          return state === (wanted ?? state) ? { ...named, state, expiresAt: standing.expiresAt } : undefined
        }
      })
    },

    async inspect (id, options) {
      const found = await atEachKey(id, readOptions(options, idChecks, OF_RUN), (key) => backend.inspect(key))
      const standing = found.find((one) => stateOf(one) === 'unknown') ?? found[0]
      if (standing === undefined) return null
      const statusCode = statusIn(standing.outcomeStart)
      return { state: stateOf(standing), expiresAt: standing.expiresAt, ...statusCode !== undefined && { statusCode } }
    },

    async resolve (id, options) {
      const given = readOptions(options, resolveChecks, { ...OF_RUN, response: undefined, value: undefined })
      const [needed, other] = given.route === undefined ? ['value', 'response'] : ['response', 'value']
      if (!isRecord(options) || !(needed in options) || other in options) {
        throw new InvalidOption('resolve() needs "route" and "response" for a guard\'s ID, or else "value"')
      }
      const { value, response } = given
      const outcome = needed === 'value' ? valueOutcome(value, maxBytes) : responseOutcome(response, maxBytes)
      return (await atEachKey(id, given, (key) => backend.resolve(key, store.newToken(), outcome))).length > 0
    },

    async forget (id, options) {
      const { only, ...given } = readOptions(options, forgetChecks, { ...OF_RUN, only: undefined })
      return (await atEachKey(id, given, (key) => backend.forget(key, only !== undefined))).length > 0
    }
  }
}

import type { FastifyInstance, FastifyRequest } from 'fastify'
import { Duplicate, IdRequired, InvalidOption } from '../../core/common/errors.js'
import { createGuard, type Guard } from '../guard/index.js'
import { toKey } from '../../core/common/keys.js'
import { isFirstInScope } from '../scope.js'
import { randomToken } from '../../core/common/tokens.js'
import { now } from '../../core/runtime/time.js'
import type { Attempt } from '../../core/dedupe/caller.js'
import { type Deduplicator, keyOf } from '../../core/dedupe/dedupe.js'
import { fingerprintOf, requestFingerprint } from './fingerprint.js'
import { type Conditions, digestOf, fit, isSafe } from './fit.js'
import { idInHeader } from './id-header.js'
import { type GuardSettings, IDEMPOTENCY_KEY } from './options.js'
import { OutcomeSteps } from './outcome-steps.js'
import { errorFor, UNFIT } from '../../core/dedupe/outcomes.js'
import { responseOf } from './responses.js'
import { Work } from '../../core/dedupe/work.js'

const kClaims = Symbol('fastify-coordination.claims')

/** A request, with the keys that it has claimed so far and its work for the last. */
type ClaimingRequest = FastifyRequest & { [kClaims]?: { keys: string[], work?: Work } }

/** The key that a request asks for, and how. */
type Ask = [key: string, attempt: Attempt]

/** A getter, so that a request without a dedupe guard pays nothing. */
export function decorateDedupe (app: FastifyInstance): void {
  if (!isFirstInScope(app, kClaims)) return
  app.decorateRequest('dedupe', { getter (this: ClaimingRequest) { return this[kClaims]?.work ?? null } })
}

/** The guard that refuses duplicates of a request in flight, or with `share` gives them its response. */
export function dedupeGuard (deduplicator: Deduplicator, settings: GuardSettings, share: boolean): Guard {
  const { id: idFrom, scope: scopeFrom = 'public', fingerprint: fingerprintFrom } = settings
  if (settings.scope === undefined && (share || settings.keep > 0)) {
    throw new InvalidOption('A guard that shares or keeps responses needs option "scope": a function that gives the user, or "public" if anyone may see them')
  }
  const duplicateStatus = settings.statusCode ?? (idFrom === IDEMPOTENCY_KEY ? 409 : 429)
  const idName = typeof idFrom === 'string' ? `The ${idFrom} header` : 'The ID'
  let warned = false

  /** What cannot be compared equals nothing else, so its duplicates neither run nor get another request's response. */
  function incomparable (request: FastifyRequest): string {
    if (!warned) request.log.warn('fastify-coordination: this request cannot be fingerprinted, so its duplicates get ID_REUSED; set option "fingerprint"')
    warned = true
    return randomToken()
  }

  return createGuard(deduplicator.store.lifecycle, async (request: ClaimingRequest, reply, guarded) => {
    const { url } = request.routeOptions
    if (url === undefined) return

    const given = typeof idFrom === 'string' ? idInHeader(request, idFrom) : await idFrom(request)
    if (given === undefined || given === null) {
      if (!settings.required) return
      throw new IdRequired(typeof idFrom === 'string' ? `${idName} is required` : 'This request needs an ID')
    }
    const id = toKey(given, idName)
    const owner = scopeFrom === 'public' ? scopeFrom : scopeFrom(request)
    const scope = toKey(typeof owner === 'object' ? await owner : owner, 'The scope')
    let fingerprint: string | undefined = ''
    if (fingerprintFrom !== false) fingerprint = fingerprintFrom === undefined ? requestFingerprint(request) : fingerprintOf(await fingerprintFrom(request))

    let key = keyOf(`${request.method} ${url}`, scope, id)
    // A second guard with the same ID gets a key of its own, or the request would be its own duplicate.
    const claims = request[kClaims] ??= { keys: [] }
    while (claims.keys.includes(key)) key += '+'
    claims.keys.push(key)

    fingerprint ??= incomparable(request)
    let ask: Ask = [key, { settings, share, fingerprint, since: now(), client: guarded, log: request.log }]
    try {
      for (;;) {
        const answer = await deduplicator.begin(...ask)
        if (typeof answer !== 'string') {
          claims.work = new Work(id, answer, ask[1].settings.keep, claims.work)
          return answer && guarded.add(new OutcomeSteps(deduplicator, answer, reply, guarded))
        }
        const { response, conditions } = responseOf(answer)
        const fitting = await fit(request, response, conditions)
        if (fitting !== undefined) return guarded.replay(fitting)
        ask = askAgain(request, ask, conditions)
      }
    } catch (error) {
      if (error instanceof Duplicate) error.statusCode = duplicateStatus
      throw error
    }
  })
}

/** For a duplicate that the outcome does not fit: how it can have the work done for itself. Throws if that is not safe. */
function askAgain (request: FastifyRequest, [key, attempt]: Ask, conditions: Conditions | undefined): Ask {
  const { settings } = attempt
  if (conditions?.fate === 'freed') return [key, attempt]
  if (!isSafe(request) || settings.commit !== undefined || conditions?.fate === 'committed') throw errorFor(UNFIT)
  // The ID stays taken, so requests with the same headers share a run under a key beside it, which keeps nothing.
  return [`${key} ${digestOf(request, conditions?.headers ?? [])}`, { ...attempt, settings: { ...settings, keep: 0 } }]
}

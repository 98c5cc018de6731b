import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { type CoordinationError, Duplicate, IdRequired, idReused, InvalidOption } from '../../core/common/errors.js'
import { toKey } from '../../core/common/keys.js'
import type { Attempt } from '../../core/dedupe/caller-groups.js'
import type { Claim } from '../../core/dedupe/claim.js'
import type { Deduplicator } from '../../core/dedupe/dedupe.js'
import { OF_DEFAULT_ROUTE } from '../../core/dedupe/fingerprints.js'
import { keyAfter, keyOfGuard } from '../../core/dedupe/keys.js'
import { type Ending, errorFor, HEADERS_DIFFER, isOutcome } from '../../core/dedupe/outcomes.js'
import { Work } from '../../core/dedupe/work.js'
import { now } from '../../core/runtime/time.js'
import type { Store } from '../../core/store/store.js'
import { createGuard, type Guard, type GuardedRequest, type Duties } from '../guard/index.js'
import type { Recording } from '../guard/response.js'
import { isFirstInScope } from '../scope.js'
import { compareBy, compareByContent, type Comparison } from './comparison.js'
import { adaptResponse, audienceOf, type Conditions, digestOf, isConditional, isSafe } from './conditions.js'
import type { RouteTable } from './constraints.js'
import { describeGuard, duplicateStatusOf } from './description.js'
import { idInHeader } from './id-header.js'
import { assertNotRounded } from './large-numbers.js'
import type { GuardSettings } from './options.js'
import { decodeResponse, encodeResponse, type Source } from './responses.js'

const kClaims = Symbol('fastify-coordination.claims')

const NOT_COMPARED: Comparison = { fingerprint: '' }

/** A request, with the keys that its guards have asked for so far, and the work of the last guard. */
type ClaimingRequest = FastifyRequest & { [kClaims]?: { keys: string[], work?: Work } }

/** Adds `request.dedupe` as a getter, so that a request without a dedupe guard pays nothing. */
export function decorateDedupe (app: FastifyInstance): void {
  if (!isFirstInScope(app, kClaims)) return
  app.decorateRequest('dedupe', { getter (this: ClaimingRequest) { return this[kClaims]?.work ?? null } })
}

/** Makes the guard that refuses duplicates of a request in flight, or with `share` gives them its response. */
export function dedupeGuard (
  deduplicator: Deduplicator, routes: RouteTable, settings: GuardSettings, share: boolean
): Guard {
  const { store } = deduplicator
  const { id: idFrom, scope: scopeFrom = 'public', fingerprint: fingerprintFrom } = settings
  if (settings.scope === undefined && (share || settings.keep > 0)) {
    throw new InvalidOption('A guard that shares or keeps responses needs option "scope": '
      + 'a function that gives the user, or "public" if anyone may see them')
  }
  const duplicateStatus = duplicateStatusOf(settings)
  const idName = typeof idFrom === 'string' ? `The ${idFrom} header` : 'The ID'

  return createGuard(store.lifecycle, async (request: ClaimingRequest, reply, guarded) => {
    const { url, config } = request.routeOptions
    if (url === undefined) return

    const given = typeof idFrom === 'string' ? idInHeader(request, idFrom) : await idFrom(request)
    if (given === undefined || given === null) {
      if (!settings.required) return
      throw new IdRequired(typeof idFrom === 'string' ? `${idName} is required` : 'This request needs an ID')
    }
    const id = toKey(given, idName)
    const owner = scopeFrom === 'public' ? scopeFrom : scopeFrom(request)
    const scope = toKey(typeof owner === 'object' ? await owner : owner, 'The scope')
    if (typeof idFrom !== 'string') assertNotRounded(request, id, idName)
    assertNotRounded(request, scope, 'The scope')
    const audience = audienceOf(scope)
    const { fingerprint, upload } = fingerprintFrom === undefined
      ? compareByContent(request)
      : fingerprintFrom === false ? NOT_COMPARED : compareBy(request, await fingerprintFrom(request))

    const route = `${request.method} ${url}`
    const findingTenant = routes.tenantOf(request, route, config)
    const tenant = findingTenant && await findingTenant
    const mark = tenant !== undefined && tenant.constraints === undefined ? OF_DEFAULT_ROUTE : ''
    const name = keyOfGuard(route, scope, id, tenant?.constraints)
    let key = name
    const claims = request[kClaims] ??= { keys: [] }
    while (claims.keys.includes(key)) key = keyAfter(key)
    claims.keys.push(key)

    const olderRecord = tenant?.olderRecord
    const since = now()
    const party = audience === 'public' ? `the route ${route}` : `the scope ${scope}`
    let attempt: Attempt = {
      settings, share, party, fingerprint: mark + fingerprint, olderRecord, since, client: guarded, log: request.log
    }
    try {
      for (;;) {
        const answer = await deduplicator.begin(key, attempt)
        if (!isOutcome(answer)) {
          // This request does the work: the handler runs, and its response settles the claim.
          const identity = { id, name, fingerprint: upload ? undefined : fingerprint, settings: attempt.settings }
          claims.work = new Work(store, identity, answer, claims.work)
          if (answer === undefined) return
          const source = { request, headersBefore: reply.getHeaders(), maxBytes: settings.maxBytes, audience, upload }
          return guarded.add(new ClaimDuties(store, answer, source, reply, guarded))
        }
        // This request is a duplicate, and the answer is the outcome of the first.
        const replay = decodeResponse(answer)
        const adapted = await adaptResponse(reply, replay, audience)
        if (adapted !== undefined) {
          // This uses up the body, so it comes when the handler is certain not to run.
          if (upload !== undefined && replay.upload !== undefined) {
            const limit = { at: since + settings.timeout, signal: guarded.signal }
            if (!await upload.equals(replay.upload, store, limit)) throw idReused()
          }
          return guarded.replay(adapted)
        }
        const next = nextAttempt(request, key, attempt, replay.conditions)
        key = next.key
        attempt = next.attempt
      }
    } catch (error) {
      if (error instanceof Duplicate) error.statusCode = duplicateStatus
      throw error
    }
  }, describeGuard(settings, share))
}

/**
 * Says how a duplicate is to ask again when the outcome answers other request headers than its own, so that the work
 * runs for it too. Throws `NOT_REPLAYABLE` if the work must not run again.
 */
function nextAttempt (
  request: FastifyRequest, key: string, attempt: Attempt, conditions: Conditions | undefined
): { key: string, attempt: Attempt } {
  const { settings } = attempt
  if (conditions?.fate === 'freed') return { key, attempt }
  const mustNotRunAgain = !isSafe(request) || settings.commit !== undefined || conditions?.fate === 'committed'
  if (mustNotRunAgain) throw errorFor(HEADERS_DIFFER)
  // The ID's own key is taken by the kept outcome. Requests with these headers share a run under a second key.
  const keyForHeaders = `${key} ${digestOf(request, conditions?.headers ?? [])}`
  return { key: keyForHeaders, attempt: { ...attempt, settings: { ...settings, keep: 0 } } }
}

/** Turns the response of a request that holds a claim into the claim's outcome, and then ends the claim. */
class ClaimDuties implements Duties {
  readonly #store: Store
  readonly #claim: Claim
  readonly #source: Source
  readonly #reply: FastifyReply
  readonly #guarded: GuardedRequest

  constructor (store: Store, claim: Claim, source: Source, reply: FastifyReply, guarded: GuardedRequest) {
    this.#store = store
    this.#claim = claim
    this.#source = source
    this.#reply = reply
    this.#guarded = guarded
  }

  get recordUpTo (): number {
    return this.#claim.open ? this.#claim.settings.maxBytes : 0
  }

  get patience (): number {
    return this.#claim.settings.timeout
  }

  /** The rest of the stream goes at its reader's pace, and duplicates have nothing to gain from waiting for it. */
  onTooLarge (): void {
    if (this.#guarded.handlerRan) void this.#claim.settle(this.#endingOf('unrecorded'), false)
  }

  onResponse (recording: Recording): Promise<void> | undefined {
    if (!this.#guarded.handlerRan) return undefined
    const ended = !this.#guarded.handlerRunning
    const ending = this.#endingOf(recording)
    const { upload } = this.#source
    if (!ended || upload?.untouched !== true) return this.#claim.settle(ending, ended)
    return upload.skim(this.#store).then(() => this.#claim.settle(ending, ended))
  }

  onEnd (): Promise<void> | undefined {
    return this.#guarded.handlerRan ? this.#claim.release() : this.#claim.releaseUnused()
  }

  interrupt (reason: CoordinationError): void {
    this.#claim.interrupt(reason)
  }

  #endingOf (recording: Recording): Ending {
    const { request } = this.#reply
    const { error, clientLeft } = this.#guarded
    const { statusCode } = typeof recording === 'string' ? this.#reply : recording
    // Before a manual commit nothing has been done, so an answer that nobody gave is not worth keeping.
    const gaveUp = this.#guarded.returnedNothingAfterHangUp && this.#claim.settings.commit === 'manual'
    return {
      encode: (fate) => encodeResponse(recording, this.#source, fate),
      failed: statusCode >= 500 || this.#guarded.threw || recording === 'broken' || gaveUp,
      statusCode,
      error,
      callerLeft: clientLeft,
      disposable: isConditional(request, statusCode) && isSafe(request)
    }
  }
}

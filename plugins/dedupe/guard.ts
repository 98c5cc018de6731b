import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { type CoordinationError, Duplicate, IdRequired, InvalidOption } from '../../core/common/errors.js'
import { toKey } from '../../core/common/keys.js'
import { randomToken } from '../../core/common/tokens.js'
import type { Attempt } from '../../core/dedupe/caller-groups.js'
import { type Claim, Work } from '../../core/dedupe/claim.js'
import type { Deduplicator } from '../../core/dedupe/dedupe.js'
import { keyAfter, keyOf } from '../../core/dedupe/keys.js'
import { type Ending, errorFor, HEADERS_DIFFER, isOutcome } from '../../core/dedupe/outcomes.js'
import { now } from '../../core/runtime/time.js'
import { createGuard, type Guard, type GuardedRequest, type GuardSteps } from '../guard/index.js'
import type { Recording, ResponseHeaders } from '../guard/response.js'
import { isFirstInScope } from '../scope.js'
import { adaptResponse, type Conditions, digestOf, isConditional, isSafe } from './conditions.js'
import { fingerprintOf, requestFingerprint } from './fingerprint.js'
import { idInHeader } from './id-header.js'
import { type GuardSettings, IDEMPOTENCY_KEY } from './options.js'
import { decodeResponse, encodeResponse } from './responses.js'

const kClaims = Symbol('fastify-coordination.claims')

/** A request, with the keys that its guards have asked for so far, and the work of the last guard. */
type ClaimingRequest = FastifyRequest & { [kClaims]?: { keys: string[], work?: Work } }

/** Adds `request.dedupe` as a getter, so that a request without a dedupe guard pays nothing. */
export function decorateDedupe (app: FastifyInstance): void {
  if (!isFirstInScope(app, kClaims)) return
  app.decorateRequest('dedupe', { getter (this: ClaimingRequest) { return this[kClaims]?.work ?? null } })
}

/** Makes the guard that refuses duplicates of a request in flight, or with `share` gives them its response. */
export function dedupeGuard (deduplicator: Deduplicator, settings: GuardSettings, share: boolean): Guard {
  const { id: idFrom, scope: scopeFrom = 'public', fingerprint: fingerprintFrom } = settings
  if (settings.scope === undefined && (share || settings.keep > 0)) {
    throw new InvalidOption('A guard that shares or keeps responses needs option "scope": '
      + 'a function that gives the user, or "public" if anyone may see them')
  }
  const duplicateStatus = settings.statusCode ?? (idFrom === IDEMPOTENCY_KEY ? 409 : 429)
  const idName = typeof idFrom === 'string' ? `The ${idFrom} header` : 'The ID'
  let warned = false

  /** For a request that cannot be compared. Its duplicates then neither run nor get another request's response. */
  function uniqueFingerprint (request: FastifyRequest): string {
    if (!warned) {
      request.log.warn('fastify-coordination: this request cannot be fingerprinted, so its duplicates get ID_REUSED; '
        + 'set option "fingerprint"')
    }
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
    if (fingerprintFrom === undefined) fingerprint = requestFingerprint(request)
    else if (fingerprintFrom !== false) fingerprint = fingerprintOf(await fingerprintFrom(request))
    fingerprint ??= uniqueFingerprint(request)

    let key = keyOf(`${request.method} ${url}`, scope, id)
    const claims = request[kClaims] ??= { keys: [] }
    while (claims.keys.includes(key)) key = keyAfter(key)
    claims.keys.push(key)

    let attempt: Attempt = { settings, share, fingerprint, since: now(), client: guarded, log: request.log }
    try {
      for (;;) {
        const answer = await deduplicator.begin(key, attempt)
        if (!isOutcome(answer)) {
          // This request does the work: the handler runs, and its response settles the claim.
          claims.work = new Work(id, answer, attempt.settings.keep, claims.work)
          if (answer !== undefined) guarded.add(new ClaimSteps(answer, reply, guarded))
          return
        }
        // This request is a duplicate, and the answer is the outcome of the first.
        const { response, conditions } = decodeResponse(answer)
        const adapted = await adaptResponse(request, response, conditions)
        if (adapted !== undefined) return guarded.replay(adapted)
        const next = nextAttempt(request, key, attempt, conditions)
        key = next.key
        attempt = next.attempt
      }
    } catch (error) {
      if (error instanceof Duplicate) error.statusCode = duplicateStatus
      throw error
    }
  })
}

/**
 * For a duplicate that cannot be given the outcome, because that answers other request headers. Says how to ask again,
 * so that the work runs for it too. Throws `NOT_REPLAYABLE` if the work must not run again.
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
class ClaimSteps implements GuardSteps {
  readonly #claim: Claim
  readonly #reply: FastifyReply
  readonly #guarded: GuardedRequest
  readonly #headersBefore: ResponseHeaders

  constructor (claim: Claim, reply: FastifyReply, guarded: GuardedRequest) {
    this.#claim = claim
    this.#reply = reply
    this.#guarded = guarded
    this.#headersBefore = reply.getHeaders()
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
    return this.#claim.settle(this.#endingOf(recording), !this.#guarded.handlerRunning)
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
    const source = { request, headersBefore: this.#headersBefore, maxBytes: this.#claim.settings.maxBytes }
    // Before a manual commit nothing has been done, so an answer that nobody gave is not worth keeping.
    const gaveUp = this.#guarded.returnedNothingAfterHangUp && this.#claim.settings.commit === 'manual'
    return {
      encode: (fate) => encodeResponse(recording, source, fate),
      failed: statusCode >= 500 || this.#guarded.threw || recording === 'broken' || gaveUp,
      statusCode,
      error,
      callerLeft: clientLeft,
      disposable: isConditional(request, statusCode) && isSafe(request)
    }
  }
}

import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { type CoordinationError, Duplicate, IdRequired, InvalidOption } from '../core/errors.js'
import type { Recording, ResponseHeaders } from '../core/guard/response.js'
import { createGuard, type Guard, type GuardedRequest, type GuardSteps } from '../core/guard/index.js'
import { toKey } from '../core/keys.js'
import { isFirstInScope } from '../core/scope.js'
import { randomToken } from '../core/tokens.js'
import type { Claim } from './claim.js'
import { type Deduplicator, keyOf } from './dedupe.js'
import { fingerprintOf, requestFingerprint } from './fingerprint.js'
import { type GuardSettings, IDEMPOTENCY_KEY } from './options.js'
import { encodeResponse, responseOf } from './responses.js'
import { Work } from './work.js'

const kClaims = Symbol('fastify-coordination.claims')

/** A request, with the keys that it has claimed so far and its work for the last. */
type ClaimingRequest = FastifyRequest & { [kClaims]?: { keys: string[], work?: Work } }

/** A getter, so that a request without a dedupe guard pays nothing. */
export function decorateDedupe (app: FastifyInstance): void {
  if (isFirstInScope(app, kClaims)) app.decorateRequest('dedupe', { getter (this: ClaimingRequest) { return this[kClaims]?.work ?? null } })
}

const QUOTED = /^"((?:[^"\\]|\\["\\])*)"$/

/** The IETF draft sends the key as a quoted string, and most clients send it bare. */
function unquote (header: unknown): unknown {
  return typeof header === 'string' && header.startsWith('"') ? QUOTED.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? header : header
}

/** Turns the response of a request that holds a claim into the claim's outcome. */
class OutcomeSteps implements GuardSteps {
  readonly #claim: Claim
  readonly #reply: FastifyReply
  readonly #guarded: GuardedRequest
  readonly #maxBytes: number
  readonly #headersBefore: ResponseHeaders

  constructor (claim: Claim, reply: FastifyReply, guarded: GuardedRequest, maxBytes: number) {
    this.#claim = claim
    this.#reply = reply
    this.#guarded = guarded
    this.#maxBytes = maxBytes
    this.#headersBefore = reply.getHeaders()
  }

  get recordUpTo (): number {
    return this.#claim.open ? this.#maxBytes : 0
  }

  onResponse (recording: Recording): Promise<void> | undefined {
    const guarded = this.#guarded
    if (!guarded.handlerRan) return undefined
    const { statusCode } = typeof recording === 'string' ? this.#reply : recording
    return this.#claim.settle({
      encode: () => encodeResponse(recording, this.#headersBefore, this.#maxBytes),
      failed: statusCode >= 500 || guarded.threw || recording === 'broken',
      statusCode
    }, !guarded.handlerRunning)
  }

  onEnd (): Promise<void> | undefined {
    return this.#claim.release()
  }

  interrupt (reason: CoordinationError): void {
    this.#claim.interrupt(reason)
  }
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

    const given = typeof idFrom === 'string' ? unquote(request.headers[idFrom]) : await idFrom(request)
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

    let answer: Claim | string | undefined
    try {
      answer = await deduplicator.begin(key, { settings, share, fingerprint: fingerprint ?? incomparable(request), client: guarded, log: request.log })
    } catch (error) {
      if (error instanceof Duplicate) error.statusCode = duplicateStatus
      throw error
    }
    if (typeof answer === 'string') return guarded.replay(responseOf(answer))
    claims.work = new Work(id, answer, settings.keep, claims.work)
    if (answer !== undefined) guarded.add(new OutcomeSteps(answer, reply, guarded, settings.maxBytes))
  })
}

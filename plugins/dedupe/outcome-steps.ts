import type { FastifyReply } from 'fastify'
import type { CoordinationError } from '../../core/common/errors.js'
import type { GuardedRequest, GuardSteps } from '../guard/index.js'
import type { Recording, ResponseHeaders } from '../guard/response.js'
import type { Claim } from '../../core/dedupe/claim.js'
import type { Deduplicator } from '../../core/dedupe/dedupe.js'
import { isConditional, isSafe } from './fit.js'
import type { Ending } from '../../core/dedupe/outcomes.js'
import { encodeResponse } from './responses.js'

/** Turns the response of a request that holds a claim into the claim's outcome. */
export class OutcomeSteps implements GuardSteps {
  readonly #deduplicator: Deduplicator
  readonly #claim: Claim
  readonly #reply: FastifyReply
  readonly #guarded: GuardedRequest
  readonly #headersBefore: ResponseHeaders

  constructor (deduplicator: Deduplicator, claim: Claim, reply: FastifyReply, guarded: GuardedRequest) {
    this.#deduplicator = deduplicator
    this.#claim = claim
    this.#reply = reply
    this.#guarded = guarded
    this.#headersBefore = reply.getHeaders()
  }

  get recordUpTo (): number {
    return this.#claim.open ? this.#claim.settings.maxBytes : 0
  }

  /** The rest of the stream goes at its reader's pace, and duplicates have nothing to gain from waiting for it. */
  onTooLarge (): void {
    if (this.#guarded.handlerRan) void this.#claim.settle(this.#endingOf('unrecorded'), false)
  }

  onResponse (recording: Recording): Promise<void> | undefined {
    if (!this.#guarded.handlerRan) return undefined
    const ending = this.#endingOf(recording)
    if (ending.error !== undefined) {
      const { method, routeOptions } = this.#reply.request
      this.#deduplicator.warnIfFreed(this.#claim, ending, `${method} ${routeOptions.url}`)
    }
    return this.#claim.settle(ending, !this.#guarded.handlerRunning)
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
    const gaveUp = this.#guarded.returnedInSilence && this.#claim.settings.commit === 'manual'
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

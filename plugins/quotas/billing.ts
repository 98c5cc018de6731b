import type { FastifyReply, RouteGenericInterface } from 'fastify'
import type { Verdict } from '../../core/quotas/backend.js'
import type { Counter } from '../../core/quotas/meter.js'
import { readActualCosts } from '../../core/quotas/options.js'
import type { Duties, GuardedRequest, GuardRequest } from '../guard/index.js'
import type { GuardSettings } from './options.js'

const CLIENT_CLOSED_REQUEST = 499

/** How long `actualCost` waits for the `send` of a handler that has timed out. It equals a lock guard's `maxHold`. */
const COST_PATIENCE_MS = 300_000

/** Corrects the cost of the requests that one guard has counted. */
export class Billing<Route extends RouteGenericInterface> {
  readonly #counter: Counter
  readonly #settings: GuardSettings<Route>

  constructor (counter: Counter, settings: GuardSettings<Route>) {
    this.#counter = counter
    this.#settings = settings
  }

  /** Has `bill` called at the right moment. `refundIf` needs only the final status, but a cost needs the work's end. */
  dutiesWith (bill: () => Promise<void> | undefined, onStart?: () => void): Duties {
    if (this.#settings.actualCost === undefined) return { onStart, onResponse: bill }
    return { onStart, onEnd: bill, patience: COST_PATIENCE_MS }
  }

  /** Returns a promise only when it has to, since the response is held back until that settles. */
  settle (guarded: GuardedRequest, reply: FastifyReply, key: string, verdict: Verdict): Promise<void> | undefined {
    if (!guarded.handlerRan) return this.#counter.settlementOf(key, verdict).refund()
    if (this.#settings.actualCost === undefined) return this.#refundIfAsked(guarded, reply, key, verdict)
    return this.#settleActualCost(guarded, reply, key, verdict)
  }

  async #settleActualCost (guarded: GuardedRequest, reply: FastifyReply, key: string, verdict: Verdict): Promise<void> {
    const { actualCost } = this.#settings
    let costs: number[] | undefined
    try {
      const actual = await actualCost?.(reply.request as GuardRequest<Route>, reply)
      const limits = verdict.readings.map(({ limit }) => limit)
      if (actual !== undefined) costs = readActualCosts(actual, limits, 'actualCost')
    } catch (err) {
      // A handler that failed has often not set what the callback reads, and must still get its refund.
      reply.log.error({ err }, 'fastify-coordination: "actualCost" gave no cost, so "refundIf" decides')
    }
    if (costs === undefined) await this.#refundIfAsked(guarded, reply, key, verdict)
    else await this.#counter.settlementOf(key, verdict).settle(costs)
  }

  #refundIfAsked (
    guarded: GuardedRequest, reply: FastifyReply, key: string, verdict: Verdict
  ): Promise<void> | undefined {
    const { refundIf } = this.#settings
    const failedAfterHangUp = (guarded.threw || reply.statusCode >= 500) && guarded.clientLeft
    const wanted = failedAfterHangUp ? askAfterHangUp(refundIf, reply) : refundIf(reply)
    const decide = (refund: boolean): Promise<void> | undefined =>
      refund ? this.#counter.settlementOf(key, verdict).refund() : undefined
    return wanted instanceof Promise ? wanted.then(decide) : decide(wanted)
  }
}

/**
 * Shows `refundIf` the status 499 for work that failed after its client had left. If that counted as a server error,
 * a client could make every request free by hanging up.
 */
async function askAfterHangUp (
  refundIf: (reply: FastifyReply) => boolean | Promise<boolean>, reply: FastifyReply
): Promise<boolean> {
  const { statusCode } = reply
  try {
    return await refundIf(reply.code(CLIENT_CLOSED_REQUEST))
  } finally {
    reply.code(statusCode)
  }
}

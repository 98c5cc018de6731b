import type { FastifyReply } from 'fastify'

/** What a request has left of one limit. */
export interface Allowance {
  limit: number
  remaining: number
  resetInSeconds: number
  /** How many more calls at this cost it allows; -1 if it refused this one. */
  furtherCalls: number
}

const kShown = Symbol('fastify-coordination.allowance')

type LimitedReply = FastifyReply & { [kShown]?: Allowance }

/** Sets the `x-ratelimit-*` headers, unless they already show a tighter limit of another guard or plugin. */
export function showIfTightest (reply: LimitedReply, allowance: Allowance): void {
  const remaining = reply.getHeader('x-ratelimit-remaining')
  if (remaining !== undefined) {
    const own = reply[kShown]
    const isOwn = own?.remaining === remaining && own.limit === reply.getHeader('x-ratelimit-limit')
    const furtherCalls = isOwn ? own.furtherCalls : Number(remaining)
    if (furtherCalls < allowance.furtherCalls) return
    // Of two limits that run out together, the one that resets later decides when the client can go on.
    const resetsLater = Number(reply.getHeader('x-ratelimit-reset')) >= allowance.resetInSeconds
    if (furtherCalls === allowance.furtherCalls && resetsLater) return
  }
  reply[kShown] = allowance
  reply.header('x-ratelimit-limit', allowance.limit)
  reply.header('x-ratelimit-remaining', allowance.remaining)
  reply.header('x-ratelimit-reset', allowance.resetInSeconds)
}

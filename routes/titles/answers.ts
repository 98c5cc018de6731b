import type { Static } from '@sinclair/typebox'
import type { TurnReleaseResult, TurnStatus } from '../../core/title-queue/types.js'
import type { TitleRoutesSettings } from './options.js'
import type { AbortTitleResponseSchema, CheckAccessResponseSchema, RequestTitleResponseSchema } from '../schemas.js'

/** A client that follows `pollAfterMs` then uses half of the default rate limit at most. */
const SHORTEST_POLL_MS = 1000

/** A status as its user may see it. */
export function shown (turn: TurnStatus, { showHolder }: TitleRoutesSettings): TurnStatus {
  return turn.status === 'waiting' && !showHolder ? { ...turn, currentHolder: null } : turn
}

export function requestAnswer (turn: TurnStatus, settings: TitleRoutesSettings): Static<typeof RequestTitleResponseSchema> {
  const outcome = turn.status === 'none' ? 'was queued, and its turn has ended' : 'has been queued'
  const message = `Your request for title ${turn.titleId} ${outcome}.`
  return { status: 'queued', message, turn: shown(turn, settings) }
}

/** A user whose grant is near is asked back sooner, since the hold runs whether they know of it or not. */
export function checkAnswer (status: TurnStatus, settings: TitleRoutesSettings): Static<typeof CheckAccessResponseSchema> {
  const turn = shown(status, settings)
  if (turn.status !== 'waiting') return turn
  return { ...turn, pollAfterMs: Math.min(settings.pollInterval, Math.max(turn.estimatedWaitMs, SHORTEST_POLL_MS)) }
}

export function abortAnswer (status: TurnReleaseResult, titleId: string): Static<typeof AbortTitleResponseSchema> {
  const messages = {
    released: `You have released title ${titleId}.`,
    cancelled: `Your request for title ${titleId} has been cancelled.`,
    none: `You have nothing to abort for title ${titleId}.`
  }
  return { status, titleId, message: messages[status] }
}

// Tells operators what the store's record of an ID means.
import { hash } from 'node:crypto'
import type { Standing } from './backend.js'
import { BROKE_OFF, OutcomeKind } from './outcomes.js'
import { statusIn } from './stored-response.js'
import type { DedupeListState, DedupeState } from './types.js'

/** No claim's token has this character. */
const RESOLVED = '!'

/** A resolution is stored under a token of its own, which says that an operator has looked into the work. */
export function resolutionToken (token: string): string {
  return RESOLVED + token
}

function kindOf ({ token, claimed, outcomeStart }: Standing): DedupeListState {
  if (outcomeStart === '') return claimed ? 'running' : 'unknown'
  if (outcomeStart === OutcomeKind.timedOut) return 'unknown'
  const isFailure = outcomeStart.startsWith(OutcomeKind.error) || outcomeStart === BROKE_OFF.slice(0, 5)
    || (statusIn(outcomeStart) ?? 0) >= 500
  return isFailure && !token.startsWith(RESOLVED) ? 'failed' : 'kept'
}

/** A failed outcome is a kept one too. */
export function isIn (wanted: readonly DedupeListState[], standing: Standing): boolean {
  const kind = kindOf(standing)
  return wanted.includes(kind) || (kind === 'failed' && wanted.includes('kept'))
}

export function stateOf (standing: Standing): DedupeState {
  const { token, claimed, claimedUntil, expiresAt, outcomeStart } = standing
  const [kind, statusCode] = [kindOf(standing), statusIn(outcomeStart)]
  return {
    state: kind === 'failed' ? 'kept' : kind,
    expiresAt,
    // Whoever has a token can report an outcome, so only its digest is shown.
    attempt: hash('sha256', token).slice(0, 16),
    ...statusCode !== undefined && { statusCode },
    ...kind === 'unknown' && { cause: outcomeStart === '' ? 'lapsed' : 'timeout', since: claimedUntil },
    ...kind === 'failed' && { failed: true, ...!claimed && { since: claimedUntil } },
    ...token.startsWith(RESOLVED) && { resolved: true }
  }
}

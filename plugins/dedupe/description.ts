import { type GuardDescription, type Refusal, UNAVAILABLE } from '../guard/index.js'
import { type GuardSettings, IDEMPOTENCY_KEY } from './options.js'

export function duplicateStatusOf ({ statusCode, id }: GuardSettings): number {
  return statusCode ?? (id === IDEMPOTENCY_KEY ? 409 : 429)
}

export function describeGuard (settings: GuardSettings, share: boolean): GuardDescription {
  const { id, required, fingerprint, keep, skipOnError } = settings
  const replays = share || keep > 0
  const refusals: [applies: boolean, Refusal][] = [
    [required, { status: 400, code: 'ID_REQUIRED', meaning: 'The request has no ID.' }],
    [true, { status: 400, code: 'INVALID_ID', meaning: 'The ID is not valid.' }],
    [!share, {
      status: duplicateStatusOf(settings), code: 'DUPLICATE', meaning: 'A request with this ID is running.', retry: true
    }],
    [keep > 0, { status: 409, code: 'OUTCOME_UNKNOWN', meaning: 'How the first request ended is not known.' }],
    [replays, { status: 409, code: 'NOT_REPLAYABLE', meaning: 'The first response cannot be given again.' }],
    [fingerprint !== false, { status: 422, code: 'ID_REUSED', meaning: 'The ID was used for another request.' }],
    [!skipOnError, UNAVAILABLE.store],
    [share, UNAVAILABLE.line],
    [share, { status: 504, code: 'TIMEOUT', meaning: 'The first request did not end in time.' }]
  ]
  const description = 'A unique ID of this operation. Send the same one with each retry.'
  return {
    reads: typeof id === 'string' ? { name: id, required, description } : undefined,
    refusals: refusals.flatMap(([applies, refusal]) => applies ? [refusal] : []),
    sets: replays ? { 'idempotent-replayed': { type: 'string', description: '"true" if this is a replay.' } } : {}
  }
}

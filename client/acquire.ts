import { TitleClientError, turnEnded } from './errors.js'
import { followHold, LEAVE_MS, type TurnId } from './hold.js'
import { after, onAbort, pause, within } from './time.js'
import type { Transport } from './transport.js'
import type { AcquireOptions, TitleHold, TitleRequest, TurnStatus } from './types.js'

const POLL_WAIT_MS = 20_000
/** Keeps a server that answers at once, as one does while closing, from being asked in a tight loop. */
const SHORTEST_POLL_MS = 1000

export async function acquire (transport: Transport, { userId, titleId, data }: TitleRequest, { signal, onUpdate }: AcquireOptions): Promise<TitleHold> {
  signal?.throwIfAborted()
  const turn = { userId, titleId }
  let status: TurnStatus | undefined
  let nextPollAt = 0
  try {
    do {
      if (status?.status === 'waiting') {
        if (performance.now() < nextPollAt) await pause(nextPollAt - performance.now(), signal)
        nextPollAt = performance.now() + SHORTEST_POLL_MS
        status = await transport.call<TurnStatus>({ method: 'GET', path: 'check-access', input: { ...turn, wait: POLL_WAIT_MS }, waitMs: POLL_WAIT_MS }, signal)
      } else {
        status = await join(transport, { ...turn, data }, signal)
      }
      signal?.throwIfAborted()
      onUpdate?.(status)
      signal?.throwIfAborted()
    } while (status.status === 'waiting' || wasForgotten(status))
  } catch (error) {
    // After a refused first request there is no turn, or none that this call made.
    if (status !== undefined || (signal?.aborted && !(error instanceof TitleClientError))) await leave(transport, turn)
    throw signal?.aborted ? signal.reason : error
  }
  if (status.status === 'none') throw turnEnded(status.reason)
  return followHold(transport, turn, status)
}

/** Nobody chose to end such a turn: the server lost it in a restart, or could not be reached for too long. */
function wasForgotten (status: TurnStatus): boolean {
  return status.status === 'none' && (status.reason === 'not-requested' || status.reason === 'idle')
}

/** A request under way gets time to finish after an abort, or it could arrive after the one that leaves the line. */
async function join (transport: Transport, turn: TitleRequest, signal: AbortSignal | undefined): Promise<TurnStatus> {
  let firstTryAt: number | undefined
  // A retry tells its age, so that it does not join again if the first try arrived and its turn was kicked or failed.
  const input = (): object => {
    if (firstTryAt !== undefined) return { ...turn, sinceFirstTryMs: Math.floor(performance.now() - firstTryAt) }
    firstTryAt = performance.now()
    return turn
  }
  const cut = new AbortController()
  let cancelCut: (() => void) | undefined
  const stopListening = onAbort(signal, () => { cancelCut = after(LEAVE_MS, () => cut.abort()) })
  try {
    return (await transport.call<{ turn: TurnStatus }>({ method: 'POST', path: 'request-title', input }, signal, cut.signal)).turn
  } finally {
    stopListening()
    cancelCut?.()
  }
}

/** If this fails, the queue's `idleTimeout` or the end of the hold does the same. */
async function leave (transport: Transport, turn: TurnId): Promise<void> {
  await within(LEAVE_MS, undefined, (limit) => transport.call({ method: 'POST', path: 'abort-title', input: turn }, limit)).catch(() => {})
}

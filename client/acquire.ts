import { TitleClientError, turnEnded } from './errors.js'
import { checkAccess, followHold, LEAVE_TIMEOUT_MS, type TurnId } from './hold.js'
import { onAbort, sleep, startTimer, withTimeout } from './time.js'
import type { Call, Transport } from './transport.js'
import type { AcquireOptions, TitleHold, TitleRequest, TurnStatus } from './types.js'

const POLL_WAIT_MS = 20_000
/** Keeps a server that answers at once, as one does while closing, from being asked in a tight loop. */
const SHORTEST_POLL_MS = 1000

/** Joins the title's line and long-polls until the grant. If the wait is aborted or fails, it leaves the line. */
export async function acquire (
  transport: Transport, request: TitleRequest, { signal, onUpdate }: AcquireOptions
): Promise<TitleHold> {
  signal?.throwIfAborted()
  const { userId, titleId, turnId, data, working } = request
  const turn = { userId, titleId, turnId }
  let status: TurnStatus | undefined
  let nextPollAt = 0
  let sentAt = 0
  try {
    do {
      if (status?.status === 'waiting') {
        if (performance.now() < nextPollAt) await sleep(nextPollAt - performance.now(), signal)
        sentAt = performance.now()
        nextPollAt = sentAt + SHORTEST_POLL_MS
        status = await longPoll(transport, turn, signal)
      } else {
        sentAt = performance.now()
        status = await join(transport, { ...turn, data, working }, signal)
      }
      // A long poll does not tell when the holder's idle time began.
      if (status.status === 'granted' && performance.now() - sentAt > (status.idleTimeoutMs ?? Infinity) / 3) {
        ({ status, sentAt } = await checkAccess(transport, turn, signal))
      }
      signal?.throwIfAborted()
      onUpdate?.(status)
      signal?.throwIfAborted()
    } while (status.status === 'waiting' || wasForgotten(status))
  } catch (error) {
    // If the server refused the first request, this call has made no turn, and must not end one that another made.
    const mayHaveJoined = status !== undefined || (signal?.aborted && !(error instanceof TitleClientError))
    if (mayHaveJoined) await leave(transport, turn, status?.status === 'granted' ? status.fence : undefined)
    throw signal?.aborted ? signal.reason : error
  }
  if (status.status === 'none') throw turnEnded(status.reason)
  return followHold(transport, turn, status, sentAt)
}

/** Whether the turn ended by accident: the server lost it in a restart, or could not be reached for too long. */
function wasForgotten (status: TurnStatus): boolean {
  return status.status === 'none' && (status.reason === 'not-requested' || status.reason === 'idle')
}

/**
 * Asks for a turn. After an abort, a request in flight gets some time to finish, since it could otherwise arrive after
 * the request that leaves the line.
 */
async function join (transport: Transport, turn: TitleRequest, signal: AbortSignal | undefined): Promise<TurnStatus> {
  let firstTryAt: number | undefined
  // A retry sends its age, so that it does not join again if the first try arrived and its turn was kicked or failed.
  const input = (): object => {
    if (firstTryAt !== undefined) return { ...turn, sinceFirstTryMs: Math.floor(performance.now() - firstTryAt) }
    firstTryAt = performance.now()
    return turn
  }
  const inFlight = new AbortController()
  let cancelTimer: (() => void) | undefined
  const stopListening = onAbort(signal, () => {
    cancelTimer = startTimer(LEAVE_TIMEOUT_MS, () => inFlight.abort())
  })
  try {
    const call: Call = { method: 'POST', path: 'request-title', input }
    return (await transport.call<{ turn: TurnStatus }>(call, signal, inFlight.signal)).turn
  } finally {
    stopListening()
    cancelTimer?.()
  }
}

function longPoll (transport: Transport, turn: TurnId, signal: AbortSignal | undefined): Promise<TurnStatus> {
  const input = { ...turn, wait: POLL_WAIT_MS }
  return transport.call({ method: 'GET', path: 'check-access', input, waitMs: POLL_WAIT_MS }, signal)
}

/**
 * Ends the turn. The fence of a grant says that no work has to stop. A failure is ignored, since the queue's
 * `idleTimeout` or the end of the hold will end the turn too.
 */
async function leave (transport: Transport, turn: TurnId, fence: number | undefined): Promise<void> {
  const call: Call = { method: 'POST', path: 'abort-title', input: { ...turn, fence } }
  await withTimeout(LEAVE_TIMEOUT_MS, undefined, (limit) => transport.call(call, limit)).catch(() => {})
}

import { TitleClientError, turnEnded } from './errors.js'
import { onAbort, sleep, startTimer, withTimeout } from './time.js'
import type { Call, Transport } from './transport.js'
import type { GrantedStatus, NoTurnStatus, TitleHold, TitleRequest, TurnStatus } from './types.js'

/** How long the client tries to end a turn. A release tries for longer if more than this is left of the hold. */
export const LEAVE_TIMEOUT_MS = 3000

/** This share of a time-out is held in reserve, for a late timer and for clocks that drift. */
const MARGIN = 0.1

export type TurnId = Omit<TitleRequest, 'data' | 'working'>

/** Gives the turn's status, and the time at which the successful try was sent. */
export async function checkAccess (
  transport: Transport, turn: TurnId, signal: AbortSignal | undefined
): Promise<{ status: TurnStatus, sentAt: number }> {
  let sentAt = 0
  const input = (): TurnId => {
    sentAt = performance.now()
    return turn
  }
  const status = await transport.call<TurnStatus>({ method: 'GET', path: 'check-access', input }, signal)
  return { status, sentAt }
}

/**
 * Follows a grant until it ends. The server's event stream reports a kick, and a local timer notices the expiry.
 * `checkedAt` is when the request that showed the grant was sent.
 */
export function followHold (transport: Transport, turn: TurnId, grant: GrantedStatus, checkedAt: number): TitleHold {
  const controller = new AbortController()
  const { signal } = controller
  const { fence, unit, idleTimeoutMs, stopTimeoutMs } = grant
  // This device's clock may be wrong, so it is used only to measure the time since the grant.
  const clockOffset = grant.expiresAt - grant.remainingMs - performance.now()
  let { expiresAt } = grant
  const remainingMs = (): number => expiresAt - clockOffset - performance.now()
  const scheduleExpiry = (): (() => void) =>
    startTimer(remainingMs(), () => end('expired', expiresAt - clockOffset))
  let cancelExpiry = scheduleExpiry()
  let lastExtension = Promise.resolve()
  /** The last moment at which the hold is known to have stood. The server may have ended it at any time since. */
  let stoodAt = checkedAt
  const noteStanding = (at = performance.now()): void => {
    if (!signal.aborted) stoodAt = Math.max(stoodAt, at)
  }

  function stopWithinMs (): number | undefined {
    if (stopTimeoutMs === undefined) return undefined
    return Math.max(0, stopTimeoutMs * (1 - MARGIN) - (signal.aborted ? performance.now() - stoodAt : 0))
  }

  function end (reason: NoTurnStatus['reason'], at = stoodAt): void {
    noteStanding(at)
    cancelExpiry()
    controller.abort(turnEnded(reason))
  }

  function onStatus (status: TurnStatus): void {
    if (signal.aborted) return
    if (status.status === 'none') return end(status.reason)
    // The user's next turn has begun, so the server no longer knows why this one ended.
    if (status.status === 'waiting' || status.fence !== fence) return end('not-requested')
    // An event and the answer to `extend` can overtake each other.
    if (status.expiresAt <= expiresAt) return
    expiresAt = status.expiresAt
    cancelExpiry()
    cancelExpiry = scheduleExpiry()
  }

  /** Asks the server until `limit` aborts. Gives the time at which the successful try was sent. */
  async function check (limit: AbortSignal): Promise<number> {
    const { status, sentAt } = await checkAccess(transport, turn, limit)
    onStatus(status)
    noteStanding(sentAt)
    return sentAt
  }

  /**
   * Checks three times in each `timeout`, and ends the hold as idle before the server can have dropped the holder. A
   * check does not wait for the one before it, which may be stuck on a dead connection.
   */
  async function keepChecking (timeout: number): Promise<void> {
    let lastAnswered = checkedAt
    const idleAt = (): number => lastAnswered + timeout * (1 - MARGIN)
    const watch = (): (() => void) => startTimer(idleAt() - performance.now(), () => end('idle', idleAt()))
    let cancel = watch()
    onAbort(signal, () => cancel())

    for (let lastSent = checkedAt; ; lastSent = performance.now()) {
      await sleep(lastSent + timeout / 3 - performance.now(), signal)
      if (signal.aborted) return
      withTimeout(timeout, signal, check).then((sentAt) => {
        if (signal.aborted || sentAt < lastAnswered) return
        lastAnswered = sentAt
        cancel()
        cancel = watch()
      }, () => {})
    }
  }

  /** Sends the known end of the hold. The server answers 409 if that has moved, so a repeat adds nothing. */
  async function extendOnce (): Promise<void> {
    const from = expiresAt
    let repeated = false
    const onDoubt = (): void => { repeated = true }
    try {
      const input = { ...turn, fence, expiresAt: from }
      onStatus(await transport.call({ method: 'POST', path: 'extend-title', input, onDoubt }, signal))
    } catch (error) {
      if (!(error instanceof TitleClientError)) throw error
      if (error.code !== 'FST_COORD_NOT_HOLDER' && error.statusCode !== 409) throw error
      await check(signal)
      if (signal.aborted) return
      if (expiresAt === from) throw error
      // Someone else has extended the hold, and this call's extension is still to be made.
      if (!repeated) await extendOnce()
    }
  }

  void transport.follow({ method: 'GET', path: 'title-events', input: turn }, signal, onStatus, noteStanding)
  if (idleTimeoutMs !== undefined) void keepChecking(idleTimeoutMs)

  return {
    fence,
    ...unit !== undefined && { unit },
    signal,

    get expiresAt () {
      return expiresAt
    },

    get stopWithinMs () {
      return stopWithinMs()
    },

    async extend (by?: unknown) {
      if (typeof by === 'number' || typeof by === 'string') throw new TypeError('extend() takes no duration')
      // Extensions run one at a time, since each starts from the end that the previous one set.
      const extension = lastExtension.then(extendOnce)
      lastExtension = extension.catch(() => {})
      await extension
      signal.throwIfAborted()
    },

    release () {
      end('released', performance.now())
      return withTimeout(Math.max(remainingMs(), stopWithinMs() ?? 0, LEAVE_TIMEOUT_MS), undefined, async (limit) => {
        try {
          const call: Call = { method: 'POST', path: 'abort-title', input: { ...turn, fence } }
          const { status } = await transport.call<{ status: string }>(call, limit)
          return status === 'released'
        } catch (error) {
          // By now the hold has run out by itself.
          if (limit.aborted) return false
          throw error
        }
      })
    }
  }
}

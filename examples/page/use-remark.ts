import { useEffect, useState } from 'preact/hooks'
import type { Action } from './actions.js'
import type { Attempt } from './use-attempts.js'
import type { Turn } from './wire.js'

const REMARK_MS = 6000

/** Tells turns apart, and also one turn before and after its grant. */
const keyOf = (turn: Turn | undefined): string => `${turn?.titleId} ${turn?.status === 'granted' && turn.fence}`

/**
 * Gives what to say about a user's last action. What the board shows wins over what the call said. The remark goes
 * when the turn changes, or once it has stood for a few seconds beside a board that is up to date.
 */
export function useRemark (attempt: Attempt | undefined, turn: Turn | undefined, stale: boolean): string | undefined {
  const [dismissed, dismiss] = useState<Action>()
  const { action, busy } = attempt ?? {}
  const isOutdated = keyOf(action?.turn) !== keyOf(turn)

  useEffect(() => {
    if (isOutdated) return dismiss(action)
    if (stale || busy) return
    const timer = setTimeout(() => dismiss(action), REMARK_MS)
    return () => clearTimeout(timer)
  }, [action, busy, isOutdated, stale])

  return isOutdated || action === dismissed ? undefined : action?.seenIn?.(turn) ?? attempt?.remark
}

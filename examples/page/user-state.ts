// Puts a user's turns into words.
import { duration } from './format.js'
import type { Turn, TurnEvent } from './wire.js'

const OBSTACLES = {
  pause: 'which is paused',
  'no-unit': 'which has no unit in service',
  'no-worker': 'which has no worker'
}

const LOSSES: Partial<Record<NonNullable<TurnEvent['reason']>, string>> = {
  kicked: 'Kicked from', expired: 'Time ran out on', failed: 'Could not get', idle: 'Dropped from'
}

export function describe (turn: Turn): string {
  if (turn.status === 'granted') return `Holds title ${turn.titleId}`
  const { titleId, preparing, position, estimatedWaitMs, heldUpBy } = turn
  if (preparing) return `Preparing title ${titleId}`
  const estimate = estimatedWaitMs > 0 ? `about ${duration(estimatedWaitMs)}` : 'up next'
  return `No. ${position} in line for ${titleId}, ${heldUpBy === undefined ? estimate : OBSTACLES[heldUpBy]}`
}

/** Says why the user has no turn any more, if that was not their own doing. */
export function lastLoss (userId: string, events: TurnEvent[]): string | undefined {
  const { reason, titleId } = events.find((event) => event.userId === userId) ?? {}
  const loss = reason && LOSSES[reason]
  return loss && `${loss} title ${titleId}`
}

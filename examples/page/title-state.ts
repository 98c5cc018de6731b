// Puts a title's state into words. Each reason comes from the board, and none is guessed from the absence of another.
import type { Board, Title } from './wire.js'

type State = 'held' | 'preparing' | 'paused' | 'queued' | 'free'

export const BADGES: Record<State, string> = {
  held: 'Held', preparing: 'Preparing', paused: 'Paused', queued: 'Queued', free: 'Free'
}

export function stateOf (title: Title, board: Board): State {
  if (title.holders.length > 0) return 'held'
  if (title.preparing.length > 0) return 'preparing'
  if (obstacleOf(title, board) !== undefined) return 'paused'
  return title.waiting > 0 || title.cleanups ? 'queued' : 'free'
}

/** Says why the title goes to nobody new until an operator steps in, if that is so. */
export function obstacleOf ({ paused, pauseReason, capacity }: Title, board: Board): string | undefined {
  if (paused) return pauseReason ? `this title is paused: ${pauseReason}` : 'this title is paused'
  if (board.paused) return 'the queue is paused'
  return capacity === 0 ? 'no unit is in service' : undefined
}

/** Says why nobody holds the title or is being prepared for it. */
export function whyEmpty (title: Title, board: Board): string {
  const obstacle = obstacleOf(title, board)
  if (obstacle !== undefined) return obstacle
  if (title.cleanups) return 'its last holder is still stopping'
  if (title.waiting === 0) return 'free to ask for'
  if (board.tasks.length > 0) return 'the device is busy'
  const turns = board.users.flatMap((user) => user.turns)
  const hasNoWorker = turns.some((turn) => turn.status === 'waiting' && turn.heldUpBy === 'no-worker')
  return hasNoWorker ? 'no worker is running' : 'waiting for the device'
}

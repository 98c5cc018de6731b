import type { JSX } from 'preact'
import { tintOf } from './tint.js'
import type { Board, TurnEvent } from './wire.js'

const VERBS: Record<TurnEvent['type'] | NonNullable<TurnEvent['reason']>, string> = {
  queued: 'asked for',
  granted: 'was granted',
  ended: 'is done with',
  released: 'released',
  cancelled: 'left the line for',
  expired: 'ran out of time with',
  idle: 'went away, and lost the place for',
  kicked: 'was kicked from',
  failed: 'could not be given'
}

export function Log ({ board }: { board: Board }): JSX.Element {
  return (
    <ol id="log" class="card" aria-live="polite">
      {board.events.map(({ id, at, type, reason, userId, titleId }) => (
        <li key={id} data-tint={tintOf(board, userId)}>
          <time>{new Date(at).toLocaleTimeString('en-GB')}</time>
          <span><b>{userId}</b> {VERBS[reason ?? type]} title {titleId}</span>
        </li>
      ))}
    </ol>
  )
}

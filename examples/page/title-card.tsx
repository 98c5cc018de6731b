import type { JSX } from 'preact'
import { clock, initial } from './format.js'
import { tintOf } from './tint.js'
import { BADGES, obstacleOf, stateOf, whyEmpty } from './title-state.js'
import type { Board, Title } from './wire.js'

interface SeatProps {
  board: Board
  state: 'held' | 'preparing' | 'empty'
  caption: string
  userId?: string
  remainingMs?: number
}

function Seat ({ board, state, caption, userId, remainingMs }: SeatProps): JSX.Element {
  const width = remainingMs === undefined ? undefined : `${Math.min(100, 100 * remainingMs / board.holdMs)}%`
  return (
    <div class="seat" data-state={state} data-tint={tintOf(board, userId)}>
      <div class="person">
        <span class="avatar" aria-hidden="true">{initial(userId) || null}</span>
        <p><b class="who">{userId ?? 'Nobody'}</b><span class="what">{caption}</span></p>
        {remainingMs !== undefined && <span class="clock">{clock(remainingMs)}</span>}
      </div>
      <div class="bar"><div style={{ width }} /></div>
    </div>
  )
}

function Line ({ title: { line, preparing, waiting }, board }: { title: Title, board: Board }): JSX.Element {
  // The line includes the turns that are being prepared, which the card shows in their seats.
  const places = line.filter(({ userId }) => !preparing.includes(userId))
  return (
    <ol class="line">
      {places.map(({ userId, position }) => (
        <li key={userId} data-tint={tintOf(board, userId)}><b>{position}</b>{userId}</li>
      ))}
      {line.length > 0 && waiting > line.length && <li>+{waiting - line.length} more</li>}
    </ol>
  )
}

export function TitleCard ({ title, board }: { title: Title, board: Board }): JSX.Element {
  const { titleId, holders, preparing, capacity = 1 } = title
  const state = stateOf(title, board)
  const isEmpty = holders.length + preparing.length === 0
  const obstacle = obstacleOf(title, board)
  return (
    <article class="card title" aria-label={`Title ${titleId}`} data-state={state}>
      <div class="top">
        <h3>Title {titleId}</h3>
        {capacity > 1 && <span class="what">{capacity} seats</span>}
        <span class="badge">{BADGES[state]}</span>
      </div>
      {holders.map(({ userId, fence, unit, remainingMs }) => (
        <Seat key={fence} board={board} state="held" caption={`holds ${unit ?? 'it'}`} userId={userId}
          remainingMs={remainingMs} />
      ))}
      {preparing.map((userId) => (
        <Seat key={userId} board={board} state="preparing" caption="is on the device" userId={userId} />
      ))}
      {isEmpty && <Seat board={board} state="empty" caption={whyEmpty(title, board)} />}
      <Line title={title} board={board} />
      {!isEmpty && obstacle !== undefined && <p class="remark">Nobody new gets it, since {obstacle}</p>}
    </article>
  )
}

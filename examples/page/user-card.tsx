import type { JSX } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'
import { type Action, end, extend, request } from './actions.js'
import { initial } from './format.js'
import { tintOf } from './tint.js'
import type { Attempt } from './use-attempts.js'
import { useRemark } from './use-remark.js'
import { describe, lastLoss } from './user-state.js'
import type { Board, Turn, User } from './wire.js'

interface ButtonsProps {
  userId: string
  turn: Turn | undefined
  board: Board
  act: (action: Action) => void
}

function Buttons ({ userId, turn, board, act }: ButtonsProps): JSX.Element {
  const row = useRef<HTMLDivElement>(null)
  // A new state brings new buttons, and someone who uses the keyboard would lose their place with the old ones.
  const hadFocus = row.current?.contains(document.activeElement)
  useLayoutEffect(() => {
    if (hadFocus) row.current?.querySelector('button')?.focus({ preventScroll: true })
  }, [turn?.status])

  return (
    <div class="actions" ref={row}>
      {turn === undefined && board.titles.map(({ titleId }) => (
        <button key={titleId} aria-label={`Ask for title ${titleId}`} onClick={() => act(request(userId, titleId))}>
          {titleId}
        </button>
      ))}
      {turn?.status === 'waiting' && <button onClick={() => act(end(userId, turn))}>Leave the line</button>}
      {turn?.status === 'granted' && (
        <>
          <button onClick={() => act(extend(userId, turn))}>Extend</button>
          <button class="primary" onClick={() => act(end(userId, turn))}>Release</button>
        </>
      )}
    </div>
  )
}

interface Props extends Pick<ButtonsProps, 'board' | 'act'> {
  user: User
  attempt: Attempt | undefined
  stale: boolean
}

export function UserCard ({ user: { userId, turns }, board, attempt, stale, act }: Props): JSX.Element {
  // A user may have asked for more titles from elsewhere. The buttons act on the turn that is listed first.
  const sorted = turns.toSorted((a, b) => Number(b.status === 'granted') - Number(a.status === 'granted'))
  const [turn] = sorted
  const remark = useRemark(attempt, turn, stale) ?? (turn ? undefined : lastLoss(userId, board.events))
  return (
    <article class="card user" aria-label={userId} aria-busy={attempt?.busy} data-state={turn?.status ?? 'idle'}
      data-tint={tintOf(board, userId)}>
      <div class="person">
        <span class="avatar" aria-hidden="true">{initial(userId)}</span>
        <div>
          <h3>{userId}</h3>
          {turn === undefined && <p class="what">Ask for a title</p>}
          {sorted.map((one) => <p key={one.titleId} class="what">{describe(one)}</p>)}
        </div>
      </div>
      <p class="remark" role="status">{remark}</p>
      <Buttons userId={userId} turn={turn} board={board} act={act} />
    </article>
  )
}

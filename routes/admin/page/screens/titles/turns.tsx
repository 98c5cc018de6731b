import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import { Pager } from '../../parts/pager.js'
import { Empty, Name } from '../../parts/text.js'
import { Shown } from '../../reading/doubt.js'
import { useRead } from '../../reading/read.js'
import { get } from '../../server.js'
import { plural } from '../../words.js'
import { TurnRow } from './title-card.js'

/** The route gives this many at once. */
const TURNS_PER_PAGE = 100

export function TurnsOfUser ({ queue, userId }: { queue: string, userId: string }): VNode {
  const [page, setPage] = useState(1)
  const offset = (page - 1) * TURNS_PER_PAGE
  const reading = useRead(() => get('turns', { userId, offset }, queue), offset, ['change', 'tick', 'acted'])
  if (reading.data === undefined) return <Shown reading={reading} />
  const { turns, total } = reading.data
  return (
    <Shown reading={reading}>
      {total === 0 ? <Empty>No user with exactly this ID has a turn.</Empty> : (
        <>
          <h2 class="section">{plural(total, 'turn')}</h2>
          <ul class="card turns" aria-label="Turns of the user">
            {turns.map((turn) => (
              <TurnRow key={JSON.stringify([turn.titleId, turn.turnId])} queue={queue} turn={turn}>
                <span class="note">{turn.fence ? 'holds' : 'in line for'} <Name>{turn.titleId}</Name></span>
              </TurnRow>
            ))}
          </ul>
        </>
      )}
      <Pager label="Pages of turns" page={page} size={TURNS_PER_PAGE} total={total} onTurn={setPage} />
    </Shown>
  )
}

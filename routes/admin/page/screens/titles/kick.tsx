import type { VNode } from 'preact'
import type { Change } from '../../changing/change.js'
import { Id } from '../../parts/text.js'
import { get } from '../../server.js'
import type { Answer, Turn } from '../../wire.js'
import { count } from '../../words.js'

const ENDINGS: Record<NonNullable<Answer<'turn'>['reason']>, string> = {
  released: 'its user released it',
  cancelled: 'its user left the line',
  expired: 'its time ran out',
  idle: 'its user stopped checking',
  failed: 'its task failed',
  kicked: 'it was kicked'
}

const placeOf = ({ position }: Turn): string => position === undefined ? 'holding' : `number ${count(position)} in line`

function wordsFor ({ turn, reason }: Answer<'turn'>): VNode {
  if (turn === undefined) return <>The turn has ended{reason && `, because ${ENDINGS[reason]}`}.</>
  const { userId, titleId, unit, position } = turn
  return (
    <>
      <Id>{userId}</Id> {position === undefined ? 'now holds' : `is ${placeOf(turn)} for`} <Id>{titleId}</Id>
      {unit !== undefined && <>, on <Id>{unit}</Id></>}.
    </>
  )
}

/** The fence names one hold, and the time of a request one wait. So a late kick spares whatever has come of them. */
export function kicking (queue: string, seen: Turn): Change {
  const { userId, titleId, turnId, unit, fence, requestedAt } = seen
  const ids = { userId, titleId, turnId }
  return {
    title: <>Kick <Id>{userId}</Id> from <Id>{titleId}</Id>?</>,
    facts: { Queue: queue, Job: turnId, Unit: unit, Turn: placeOf(seen) },
    effects: [
      fence === undefined
        ? 'They lose their place in the line.'
        : 'Their hold ends now. A job of run() or of the command gets the queue\'s stopTimeout to stop before the '
          + 'title passes on. Any other hold passes on at once, whatever its user is still doing.',
      'If they ask again, they join the line as a newcomer.'
    ],
    verb: 'Kick',
    danger: true,
    order: () => ({ path: 'kick', queue, body: { ...ids, fence, requestedAt } }),
    done: `Kicked ${userId} from ${titleId}.`,
    async look () {
      const found = await get('turn', ids, queue)
      const { turn } = found
      const asSeen = turn !== undefined && turn.fence === fence && turn.requestedAt === requestedAt
      return { asSeen, words: wordsFor(found), anew: turn && kicking(queue, turn) }
    },
    record: {
      search: userId,
      concerns: ({ target }) =>
        target.queue === queue && target.titleId === titleId && target.userId === userId && target.turnId === turnId
    }
  }
}

import { describe, InvalidOption } from '../../common/errors.js'
import { type Change, type HistoryQuery, type QueueBackend, type StoredEvent, UNHANDLED_FACTOR } from '../backend.js'
import { decodeData } from '../input/ids.js'
import { ownerOf } from '../input/who.js'
import type { TurnChange, TurnEvent } from '../types.js'

/** With the most `data`, a page is under half a megabyte. */
export const EVENTS_PER_PAGE = 100

export function toTurnChange ({ type, who, titleId, unit, data, fence, expiresAt, reason }: Change): TurnChange {
  return {
    type,
    ...ownerOf(who),
    titleId,
    ...unit !== undefined && { unit },
    data: decodeData(data),
    ...fence !== undefined && { fence: Number(fence) },
    ...expiresAt !== undefined && { expiresAt },
    ...reason !== undefined && { reason }
  }
}

export function toTurnEvent (event: StoredEvent): TurnEvent {
  const { id, at, type, fence, since } = event
  return { id, at, ...toTurnChange(event), ...type === 'ended' && fence !== undefined && { grantedAt: since } }
}

export function noHistory (method: string): Error {
  return new InvalidOption(`${method} needs the queue's option "history", such as history: '7d'`)
}

/** Gives a sentence for each consumer that is more than `maxHistory` events behind. */
export async function lagsOf (backend: QueueBackend, queue: string): Promise<string[]> {
  const answer = await backend.consumers()
  if (answer === 'off') return []
  const { consumers = [], maxHistory } = answer
  return consumers.filter(({ pending }) => pending > maxHistory).map(({ name, pending }) => {
    return `Consumer ${describe(name)} of title queue ${describe(queue)} is ${pending} events behind, which is more `
      + `than "maxHistory". At ${UNHANDLED_FACTOR * maxHistory}, each new event makes it miss the oldest.`
  }).sort()
}

/** The store finds a user's events or a title's. For both, it is the user's that are read and sifted. */
export async function readHistory (backend: QueueBackend, query: HistoryQuery): Promise<TurnEvent[]> {
  const sifts = query.titleId !== undefined && query.userId !== undefined
  const found: StoredEvent[] = []
  for (let { before } = query; found.length < query.limit;) {
    const limit = sifts ? EVENTS_PER_PAGE : Math.min(EVENTS_PER_PAGE, query.limit - found.length)
    const page = await backend.history({ ...query, before, limit })
    if (page === 'off') throw noHistory('history()')
    const { events = [] } = page
    found.push(...events.filter(({ titleId }) => titleId === (query.titleId ?? titleId)))
    if (events.length < limit) break
    before = events.at(-1)?.id
  }
  return found.slice(0, query.limit).map(toTurnEvent)
}

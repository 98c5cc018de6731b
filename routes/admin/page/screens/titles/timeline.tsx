import type { VNode } from 'preact'
import { useCursors } from '../../parts/pager.js'
import { Job, Place } from '../../parts/recorded.js'
import { Empty, Id, Name, Pill, type Tone } from '../../parts/text.js'
import { Shown } from '../../reading/doubt.js'
import { useRead } from '../../reading/read.js'
import { get } from '../../server.js'
import type { Answer } from '../../wire.js'
import { capitalized, count, plural, span, timeOf } from '../../words.js'

type Event = Answer<'history'>['events'][number]
type Note = Answer<'history'>['changes'][number]

const ENTRIES_PER_PAGE = 15

const VERBS: Record<Event['type'] | NonNullable<Event['reason']>, [verb: string, tone: Tone]> = {
  queued: ['asked for', ''],
  granted: ['got', 'good'],
  ended: ['ended a turn for', ''],
  released: ['released', ''],
  cancelled: ['left the line for', ''],
  expired: ['ran out of time with', 'busy'],
  idle: ['stopped checking on', 'busy'],
  failed: ['could not be given', 'bad'],
  kicked: ['was kicked from', 'bad']
}

function EventEntry (event: Event): VNode {
  const { at, type, reason, userId, titleId, unit, grantedAt } = event
  const [verb, tone] = VERBS[reason ?? type]
  return (
    <li class={tone}>
      <time>{timeOf(at)}</time>
      <span>
        <Name>{userId}</Name><Job {...event} /> {verb} <Name>{titleId}</Name>
        {unit !== undefined && <> on <Id>{unit}</Id></>}
        {grantedAt !== undefined && <> <span class="note">after {span(at - grantedAt)}</span></>}
      </span>
    </li>
  )
}

function NoteEntry ({ at, type, titleId, unit, by, reason, capacity, units }: Note): VNode {
  const verb = type === 'reset' ? 'configured' : type
  const settings = [units !== undefined && plural(units, 'unit'), capacity && `a capacity of ${count(capacity)}`]
  const detail = type === 'reset' ? 'it goes by the options again' : reason ?? settings.filter(Boolean).join(' and ')
  return (
    <li class="accent">
      <time>{timeOf(at)}</time>
      <span>
        {by === undefined ? capitalized(verb) : <><Name>{by}</Name> {verb}</>}
        {' '}<Place titleId={titleId} unit={unit} />{detail && <>: <Id>{detail}</Id></>}
      </span>
    </li>
  )
}

function Consumers ({ consumers }: Answer<'consumers'>): VNode {
  return (
    <>
      <h2 class="section">Consumers</h2>
      <ul class="card list">
        {consumers.map(({ name, pending, lastError }) => (
          <li key={name} class="row">
            <span class="main"><Name>{name}</Name>{lastError && <small><Id>{lastError}</Id></small>}</span>
            <Pill tone={lastError ? 'bad' : pending > 0 ? 'busy' : 'good'}>
              {pending === 0 ? 'Up to date' : `${plural(pending, 'event')} behind`}
            </Pill>
          </li>
        ))}
      </ul>
    </>
  )
}

/** The history of the queue, of one title or of one user, and the queue's consumers. */
export function Timeline ({ queue, titleId, userId }: { queue: string, titleId: string, userId: string }): VNode {
  const [before, pager] = useCursors<string>()
  const reading = useRead(() => Promise.all([
    get('history', { titleId, userId, before, limit: ENTRIES_PER_PAGE + 1 }, queue), get('consumers', {}, queue)
  ]), before, ['change', 'tick', 'acted'])
  if (reading.data === undefined) return <Shown reading={reading} />

  const [{ events, changes }, { consumers }] = reading.data
  const all = [
    ...events.map((event) => ({ id: event.id, entry: <EventEntry key={event.id} {...event} /> })),
    ...changes.map((note) => ({ id: note.id, entry: <NoteEntry key={note.id} {...note} /> }))
  ].sort((a, b) => Number(b.id) - Number(a.id))
  const shown = all.slice(0, ENTRIES_PER_PAGE)
  return (
    <Shown reading={reading}>
      {consumers.length > 0 && <Consumers consumers={consumers} />}
      <h2 class="section">History{(userId || titleId) && <> of <Id>{userId || titleId}</Id></>}</h2>
      {shown.length === 0 ? <Empty>No event is kept.</Empty> : (
        <ol class="card timeline">{shown.map(({ entry }) => entry)}</ol>
      )}
      {pager(all.length > shown.length ? shown.at(-1)?.id : undefined)}
    </Shown>
  )
}

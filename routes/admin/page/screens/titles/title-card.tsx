import type { ComponentChildren, VNode } from 'preact'
import { useState } from 'preact/hooks'
import { linkTo } from '../../address.js'
import { Action } from '../../changing/change.js'
import { pageOf, Pager } from '../../parts/pager.js'
import { Clock, Id, Pill, type Tone } from '../../parts/text.js'
import type { Answer, Queue, Title, Turn, Unit } from '../../wire.js'
import { capitalized, count, pauseInWords, plural, sortedBy, timeOf } from '../../words.js'
import { configuring } from './configure.js'
import { kicking } from './kick.js'
import { PauseButton } from './pause.js'

export const ROWS_PER_PAGE = 5
const UNITS_PER_PAGE = 10

type Look = [name: string, tone: Tone]
/** The queue's pause, with one title. */
type Seen = Answer<'state'> & { title: Title }

const UNIT_STATES: Record<Unit['state'], Look> = {
  free: ['Free', ''],
  preparing: ['Preparing', 'busy'],
  held: ['Held', 'good'],
  stopping: ['Stopping', 'busy'],
  dirty: ['Dirty', 'busy'],
  cleaning: ['Cleaning', 'busy']
}

function lookOf ({ paused, holders, preparing, cleanups = 0, waiting, capacity }: Title): Look {
  if (paused) return ['Paused', 'bad']
  if (capacity === 0) return ['No unit in service', 'bad']
  if (holders.length > 0) return ['Held', 'good']
  if (preparing.length > 0) return ['Preparing', 'busy']
  if (cleanups > 0) return ['Not ready', 'busy']
  return [waiting > 0 ? 'Waiting' : 'Free', '']
}

/** Says what `configure` has stored, since that hides whatever the app's options gain later. */
function storedIn ({ configured, units = [] }: Title): string | undefined {
  if (configured === undefined) return undefined
  const { capacity } = configured
  const idle = units.filter(({ paused, removed }) => !paused && !removed).length - (capacity ?? Infinity)
  return [
    capacity !== undefined && `A stored capacity of ${count(capacity)}`,
    capacity !== undefined && (idle > 0 ? `leaves ${plural(idle, 'unit')} idle.` : 'wins over the options.'),
    configured.units && 'The units are stored, so those of the options are not used.'
  ].filter(Boolean).join(' ')
}

/** A holder or a turn in line. Its children say how it stands. */
export function TurnRow ({ queue, turn, children }: { queue: string, turn: Turn, children: ComponentChildren }): VNode {
  const { userId, titleId, turnId, unit, position } = turn
  const label = `Kick ${userId}${turnId === undefined ? '' : ` (job ${turnId})`} from ${titleId}`
  return (
    <li class={`row ${position === undefined ? 'holder' : 'waiter'}`}>
      {position !== undefined && <span class="place">{count(position)}</span>}
      <span class="main user">
        <Id>{userId}</Id>{unit !== undefined && <> <span class="note">on <Id>{unit}</Id></span></>}
        {turnId !== undefined && <small>job <Id>{turnId}</Id></small>}
      </span>
      {children}
      <Action action="titles:kick" label={label} change={() => kicking(queue, turn)}>Kick</Action>
    </li>
  )
}

/** If the operator has searched for a unit, only those that match are shown. */
function Units ({ queue, seen, search }: { queue: string, seen: Seen, search: string }): VNode {
  const [page, setPage] = useState(1)
  const { titleId, units = [] } = seen.title
  const matches = (name: string): boolean => name.normalize().toLowerCase().includes(search.normalize().toLowerCase())
  const found = matches(titleId) ? [] : units.filter(({ unit }) => matches(unit))
  const shown = sortedBy(found.length > 0 ? found : units, ({ unit }) => unit)
  return (
    <>
      <h3>Units{shown.length < units.length && ` that match, of ${count(units.length)}`}</h3>
      <ul class="units">
        {pageOf(shown, page, UNITS_PER_PAGE).map((one) => {
          const { unit, state, paused, removed } = one
          return (
            <li key={unit} class="row">
              <span class="main">
                <Id>{unit}</Id>{paused && <small><Id>{capitalized(pauseInWords(one))}</Id></small>}
              </span>
              {removed && <Pill>Removed</Pill>}
              {paused && <Pill tone="bad">Paused</Pill>}
              {!(paused && state === 'free') && <Pill tone={UNIT_STATES[state][1]}>{UNIT_STATES[state][0]}</Pill>}
              {(paused || !removed) && <PauseButton target={{ queue, titleId, unit }} seen={seen} />}
            </li>
          )
        })}
      </ul>
      <Pager label="Pages of units" page={page} size={UNITS_PER_PAGE} total={shown.length} onTurn={setPage} />
    </>
  )
}

interface TitleCardProps {
  queue: Queue
  seen: Seen
  readAt: number
  search: string
  linePage: number
  onTurnLine (page: number): void
}

export function TitleCard ({ queue: { name: queue, history }, seen, readAt, search, ...line }: TitleCardProps): VNode {
  const { title } = seen
  const { titleId, holders, preparing, waiting, capacity, cleanups = 0 } = title
  const [holderPage, setHolderPage] = useState(1)
  const [state, tone] = lookOf(title)
  const stored = storedIn(title)
  // Holders and the line are one list, so that a turn which is granted keeps its row, and the row its focus.
  const row = (turn: Omit<Turn, 'titleId'>, standing: ComponentChildren): VNode => (
    <TurnRow key={JSON.stringify([turn.userId, turn.turnId])} queue={queue} turn={{ ...turn, titleId }}>
      {standing}
    </TurnRow>
  )
  const rows = [
    ...pageOf(holders, holderPage, ROWS_PER_PAGE).map((holder) => {
      return row(holder, <span class="note"><Clock down ms={holder.remainingMs} readAt={readAt} /> left</span>)
    }),
    ...title.line.map((turn) => row(turn, [
      turn.priority !== undefined && <Pill tone="accent">Priority {turn.priority}</Pill>,
      turn.position <= preparing.length && preparing.includes(turn.userId)
        ? <Pill tone="busy">Preparing</Pill>
        : <span class="note">since {timeOf(turn.requestedAt)}</span>
    ]))
  ]
  const facts = [
    `${count(holders.length)} holding${capacity === undefined ? '' : ` of ${count(capacity)}`}`,
    `${count(waiting)} in line`,
    cleanups > 0 && `${plural(cleanups, 'seat')} not ready yet`,
    title.retired && 'retired, so it goes with its last turn'
  ]
  return (
    <section class="card title" tabIndex={-1} aria-label={titleId}>
      <div class="head"><h2><Id>{titleId}</Id></h2><Pill tone={tone}>{state}</Pill></div>
      <p class="note">{facts.filter(Boolean).join(' · ')}</p>
      {stored && <p class="note stored">{stored}</p>}
      {title.paused && <p class="banner"><Id>{capitalized(pauseInWords(title))}</Id></p>}
      <Pager label="Pages of holders" page={holderPage} size={ROWS_PER_PAGE} total={holders.length}
        onTurn={setHolderPage} />
      <ul class="turns">{rows}</ul>
      <Pager label="Pages of the line" page={line.linePage} size={ROWS_PER_PAGE} total={waiting}
        onTurn={line.onTurnLine} />
      {title.units && <Units queue={queue} seen={seen} search={search} />}
      <div class="actions foot">
        <PauseButton target={{ queue, titleId }} seen={seen} />
        <Action action="titles:configure" label={`Configure ${titleId}`} change={() => configuring(queue, title)}>
          Configure
        </Action>
        {history && (
          <a href={linkTo('titles', { queue, only: titleId })} aria-label={`History of ${titleId}`}>History</a>
        )}
      </div>
    </section>
  )
}

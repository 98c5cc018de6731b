import { useState } from 'preact/hooks'
import { Action, Clock, count, html, Id, Pager, Pill, plural, timeOf } from './parts.js'
import { useSorted } from './reading.js'
import { configuring, kicking, pausing, resuming } from './title-questions.js'

export const ROWS_PER_PAGE = 5
const UNITS_PER_PAGE = 10

const UNIT_STATES = {
  free: ['Free', ''],
  preparing: ['Preparing', 'busy'],
  held: ['Held', 'good'],
  stopping: ['Stopping', 'busy'],
  dirty: ['Dirty', 'busy'],
  cleaning: ['Cleaning', 'busy']
}

const pageOf = (items, page, size) => items.slice((page - 1) * size, page * size)

function stateOf ({ paused, holders, preparing, cleanups, waiting }) {
  if (paused) return ['Paused', 'bad']
  if (holders.length > 0) return ['Held', 'good']
  if (preparing.length > 0) return ['Preparing', 'busy']
  if (cleanups > 0) return ['Not clean', 'busy']
  return [waiting > 0 ? 'Waiting' : 'Free', '']
}

export function PauseButton ({ queue, target, paused, name, ...rest }) {
  const [verb, question] = paused ? ['Resume', resuming] : ['Pause', pausing]
  return html`
    <${Action} action="titles:pause" label="${verb} ${name}" question=${() => question(queue, target)} ...${rest}>
      ${verb}
    <//>`
}

/** A holder or a turn in line. Its children say how it stands. */
export function Turn ({ queue, turn, children }) {
  const { userId, titleId, turnId, unit, priority, position } = turn
  return html`
    <li class="row ${position === undefined ? 'holder' : 'waiter'}">
      ${position !== undefined && html`<span class="place">${count(position)}</span>`}
      <span class="main user">
        <${Id}>${userId}<//>${unit !== undefined && html` <span class="note">on <${Id}>${unit}<//></span>`}
        ${turnId !== undefined && html`<small><${Id}>${turnId}<//></small>`}
      </span>
      ${priority !== undefined && html`<${Pill} tone="accent">Priority ${priority}<//>`}
      ${children}
      <${Action} action="titles:kick" label="Kick ${userId} from ${titleId}"
        question=${() => kicking(queue, turn)}>Kick<//>
    </li>`
}

function Units ({ queue, units }) {
  const [page, setPage] = useState(1)
  const sorted = useSorted(units, ({ unit }) => unit)
  return html`
    <h3>Units</h3>
    <ul class="units">
      ${pageOf(sorted, page, UNITS_PER_PAGE).map(({ unit, state, paused, pauseReason, removed }) => html`
        <li key=${unit} class="row">
          <span class="main"><${Id}>${unit}<//>${pauseReason && html`<small><${Id}>${pauseReason}<//></small>`}</span>
          ${removed && html`<${Pill}>Removed<//>`}
          ${paused && html`<${Pill} tone="bad">Paused<//>`}
          <${Pill} tone=${UNIT_STATES[state][1]}>${UNIT_STATES[state][0]}<//>
          <${PauseButton} queue=${queue} target=${{ unit }} paused=${paused} name=${unit} />
        </li>`)}
    </ul>
    <${Pager} label="Pages of units" page=${page} size=${UNITS_PER_PAGE} total=${units.length} onTurn=${setPage} />`
}

export function TitleCard ({ queue, title, readAt, linePage, onTurnLine }) {
  const { titleId, holders, preparing, waiting, line, units, capacity, cleanups, paused, pauseReason } = title
  const [holderPage, setHolderPage] = useState(1)
  const [state, tone] = stateOf(title)
  // Holders and the line are one list, so that a turn which is granted keeps its row, and the row its focus.
  const row = (turn, standing) => html`
    <${Turn} key=${JSON.stringify([turn.userId, turn.turnId])} queue=${queue} turn=${{ ...turn, titleId }}>
      ${standing}
    <//>`
  const rows = [
    ...pageOf(holders, holderPage, ROWS_PER_PAGE).map((holder) => {
      const clock = html`<${Clock} down ms=${holder.remainingMs} readAt=${readAt} />`
      return row(holder, html`<span class="note">${clock} left</span>`)
    }),
    ...line.map((turn) => row(turn, turn.position <= preparing.length && preparing.includes(turn.userId)
      ? html`<${Pill} tone="busy">Preparing<//>`
      : html`<span class="note">since ${timeOf(turn.requestedAt)}</span>`))
  ]
  const facts = [
    `${count(holders.length)} holding${capacity === undefined ? '' : ` of ${count(capacity)}`}`,
    `${count(waiting)} in line`,
    ...cleanups > 0 ? [`${plural(cleanups, 'cleanup')} to do`] : [],
    ...title.retired ? ['retired, so it goes with its last turn'] : []
  ]
  return html`
    <section class="card title" tabindex="-1" aria-label=${titleId}>
      <div class="head"><h2><${Id}>${titleId}<//></h2><${Pill} tone=${tone}>${state}<//></div>
      <p class="note">${facts.join(' · ')}</p>
      ${pauseReason && html`<p class="banner"><${Id}>${pauseReason}<//></p>`}
      <${Pager} label="Pages of holders" page=${holderPage} size=${ROWS_PER_PAGE} total=${holders.length}
        onTurn=${setHolderPage} />
      <ul class="turns">${rows}</ul>
      <${Pager} label="Pages of the line" page=${linePage} size=${ROWS_PER_PAGE} total=${waiting}
        onTurn=${onTurnLine} />
      ${units && html`<${Units} queue=${queue} units=${units} />`}
      <div class="actions foot">
        <${PauseButton} queue=${queue} target=${{ titleId }} paused=${paused} name=${titleId} />
        <${Action} action="titles:configure" label="Configure ${titleId}" question=${() => configuring(queue, title)}>
          Configure
        <//>
      </div>
    </section>`
}

import { type ComponentChildren, Fragment, type VNode } from 'preact'
import { Why } from '../reading/doubt.js'
import { stateOf, useNow } from '../reading/freshness.js'
import type { Findings, Row, Search } from '../reading/search.js'
import { count, sortedBy, span } from '../words.js'

/** A screen's search stops once it has found this many, until the operator asks for more. */
export const ITEMS_AT_ONCE = 50

/** Says how much of the store the findings are from, and how old they are unless they are current. */
export function Coverage ({ findings }: { findings: Findings<unknown> }): VNode {
  const now = useNow()
  const { asOf, progress, failure } = findings
  const share = `${Math.floor(progress * 100)}% of the store`
  if (asOf === undefined) return <>{failure ? `Stopped at ${share}` : `Searching: ${share}`}</>
  const age = stateOf(findings, now) === 'old' && <> <span role="timer">{span(now - asOf)}</span> ago</>
  return <>Searched {progress === 1 ? 'the whole store' : share}{age}</>
}

interface ResultsProps<Item> {
  findings: Findings<Item>
  search: Search<Item>
  sortKey (item: Item): string
  draw (row: Row<Item>): VNode
  /** What is shown if the whole store has nothing. */
  none: ComponentChildren
}

export function Results<Item> ({ findings, search, sortKey, draw, none }: ResultsProps<Item>): VNode {
  const { rows, progress, failure } = findings
  const isCurrent = stateOf(findings, useNow()) === 'current'
  const isPartial = progress < 1 && findings.asOf !== undefined
  return (
    <div class={`reading ${failure ? 'old' : ''}`}>
      {failure && <p class="banner bad" role="alert">The search has failed. <Why failure={failure} /></p>}
      <div class="progress">
        <span id="coverage"><Coverage findings={findings} />, {count(rows.length)} found</span>
        {!isCurrent && <button class="small repeats" onClick={() => search.hurry()}>Search now</button>}
      </div>
      {rows.length > 0 && (
        <div class="results">
          {sortedBy(rows, ({ item }) => sortKey(item)).map((row) => <Fragment key={row.id}>{draw(row)}</Fragment>)}
        </div>
      )}
      {rows.length === 0 && progress === 1 && none}
      {isPartial && (
        <div class="pager"><button class="repeats" onClick={() => search.hurry(ITEMS_AT_ONCE)}>Find more</button></div>
      )}
    </div>
  )
}

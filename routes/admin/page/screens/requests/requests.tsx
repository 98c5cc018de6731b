import type { VNode } from 'preact'
import { linkTo, useParameter, useTyped } from '../../address.js'
import { Action } from '../../changing/change.js'
import { Choice, type Options, SearchBox } from '../../parts/controls.js'
import { ITEMS_AT_ONCE, Results } from '../../parts/results.js'
import { Clock, Empty, Id, Name, Pill, type Tone } from '../../parts/text.js'
import { type Row, type Search, useSearch } from '../../reading/search.js'
import { get } from '../../server.js'
import type { Request } from '../../wire.js'
import { capitalized } from '../../words.js'
import { forgetting, resolving } from './changes.js'
import { StepFinder, Steps } from './steps.js'
import { canBeSettled, endingOf, idOf, type Kind, kindOf, queryOf } from './work.js'

/** The most urgent kind comes first. */
const KINDS: Kind[] = ['unknown', 'failed', 'running', 'kept']
const LOOKS: Record<Kind, [name: string, tone: Tone]> = {
  unknown: ['Unknown', 'bad'], failed: ['Failed', 'busy'], running: ['Running', 'accent'], kept: ['Kept', 'good']
}
const CHOICES: Options = [['', 'Any state'], ...KINDS.map((kind): Options[0] => [kind, LOOKS[kind][0]])]

const byUrgency = (request: Request): string => `${KINDS.indexOf(kindOf(request))} ${request.id}`

function RequestCard ({ row, search }: { row: Row<Request>, search: Search<Request> }): VNode {
  const { item: request, now, readAt } = row
  const { id, route, scope, constraints = {}, since, expiresAt } = request
  const kind = kindOf(request)
  const [name, tone] = LOOKS[kind]
  const label = scope === undefined ? id : `${id} of ${scope}`
  return (
    <section class="card row" tabIndex={-1} aria-label={label}>
      <Pill tone={tone}>{name}</Pill>
      <div class="main">
        <Name>{id}</Name>
        <small>
          {route === undefined ? 'dedupe.run' : (
            <><Id>{route}</Id> for <a href={linkTo('requests', { scope })}><Id>{scope}</Id></a></>
          )}
          {Object.entries(constraints).map(([what, value]) => <>, {what} <Id>{value}</Id></>)}
        </small>
        {kind !== 'running' && (
          <small>
            {capitalized(endingOf(request))}
            {since !== undefined && <>, <Clock ms={now - since} readAt={readAt} /> ago</>}.
            Free in <Clock down ms={expiresAt - now} readAt={readAt} />.
          </small>
        )}
        <Steps query={queryOf(request)} />
      </div>
      {canBeSettled(request) && (
        <span class="actions">
          <Action action="dedupe:resolve" label={`Resolve ${label}`} change={() => resolving(request, search)}>
            Resolve
          </Action>
          <Action action="dedupe:forget" label={`Forget ${label}`} change={() => forgetting(request, search)}>
            Forget
          </Action>
        </span>
      )}
    </section>
  )
}

export function Requests (): VNode {
  const [text, setText] = useParameter('search')
  const [state, setState] = useParameter('state')
  const [scope, setScope] = useParameter('scope')
  const query = { search: useTyped(text), state: KINDS.find((kind) => kind === state), scope }
  const [findings, search] = useSearch<Request>({
    read: (cursor) => get('requests', { ...query, cursor, limit: ITEMS_AT_ONCE }), idOf, wanted: ITEMS_AT_ONCE
  }, query)
  const none = query.search || state || scope ? 'No such ID is taken.' : 'No work is running, and no outcome is kept.'
  return (
    <>
      <div class="tools">
        <SearchBox label="Find an ID, a scope or a route" value={text} onChange={setText} />
        <Choice label="State" value={state} onChange={setState} options={CHOICES} />
        {scope && (
          <button class="filter" aria-label={`Show all scopes, and not only ${scope}`} onClick={() => setScope('')}>
            Only <Id>{scope}</Id> ×
          </button>
        )}
      </div>
      <Results findings={findings} search={search} sortKey={byUrgency} none={<Empty>{none}</Empty>}
        draw={(row) => <RequestCard row={row} search={search} />} />
      <StepFinder />
    </>
  )
}

import type { VNode } from 'preact'
import { useParameter, useTyped } from '../../address.js'
import { Action, type Change } from '../../changing/change.js'
import { Choice, type Options, SearchBox } from '../../parts/controls.js'
import { ITEMS_AT_ONCE, Results } from '../../parts/results.js'
import { Clock, Empty, Id, Name, Pill } from '../../parts/text.js'
import { type Row, type Search, useSearch } from '../../reading/search.js'
import { get } from '../../server.js'
import type { Quota } from '../../wire.js'
import { count } from '../../words.js'
import { blocking, resetting, unblocking } from './changes.js'

type Limit = Quota['limits'][number]

const ALGORITHMS = { fixed: 'fixed window', sliding: 'sliding window', bucket: 'bucket', calendar: 'calendar' }
const KINDS: Options = [['', 'All keys'], ['true', 'Blocked']]

/** A window that an older version stored may have no limit. */
const capacityOf = ({ limit, burst }: Limit): number | null => burst ?? limit
const isUsedUp = (limit: Limit): boolean => limit.used >= (capacityOf(limit) ?? Infinity)
const nameOf = ({ name, algorithm }: Limit): string =>
  name === null ? `the ${ALGORITHMS[algorithm]}` : `“${name}”`

function Bar ({ limit, now, readAt }: { limit: Limit, now: number, readAt: number }): VNode {
  const { name, algorithm, used, resetAt } = limit
  const capacity = capacityOf(limit)
  const tone = isUsedUp(limit) ? 'bad' : used >= 0.8 * (capacity ?? Infinity) ? 'busy' : ''
  return (
    <li class={`limit ${tone}`}>
      <span>{name !== null && <><Name>{name}</Name> </>}<span class="note">{ALGORITHMS[algorithm]}</span></span>
      <span><b>{count(used)}</b>{capacity === null ? ' used' : ` of ${count(capacity)}`}</span>
      {capacity !== null && <progress max={capacity} value={used} aria-label={name ?? ALGORITHMS[algorithm]} />}
      <small>
        {capacity !== null && used < capacity && `Refuses a cost above ${count(capacity - used)}. `}
        Clear in <Clock down ms={resetAt - now} readAt={readAt} />.
      </small>
    </li>
  )
}

function QuotaCard ({ row: { item: quota, now, readAt }, search }: { row: Row<Quota>, search: Search<Quota> }): VNode {
  const { key, limits, blockedUntil } = quota
  const usedUp = limits.filter(isUsedUp).map(nameOf)
  const [verb, change] = blockedUntil === undefined ? ['Block', blocking] : ['Unblock', unblocking]
  return (
    <section class="card" tabIndex={-1} aria-label={key}>
      <div class="head">
        <h2><Id>{key}</Id></h2>
        <span class="actions">
          <Action action="quotas:block" label={`${verb} ${key}`} change={() => change(quota, search)}>{verb}</Action>
          {limits.length > 0 && (
            <Action action="quotas:reset" label={`Reset ${key}`} change={() => resetting(quota, search)}>Reset</Action>
          )}
        </span>
      </div>
      <p class="marks">
        {blockedUntil !== undefined && (
          <Pill tone="bad">Blocked for <Clock down ms={blockedUntil - now} readAt={readAt} /></Pill>
        )}
        {usedUp.length > 0 && <Pill tone="bad">Refused by <Id>{usedUp.join(' and ')}</Id></Pill>}
      </p>
      <ul class="limits">{limits.map((limit) => <Bar limit={limit} now={now} readAt={readAt} />)}</ul>
    </section>
  )
}

/** A key that has nothing counted is in no listing, but it can be blocked before its next use. */
function BlockUnused ({ name, search }: { name: string, search: Search<Quota> }): VNode {
  const change = (): Change => blocking({ key: name, version: '0:', limits: [] }, search)
  return (
    <div class="pager">
      <Action action="quotas:block" label={`Block ${name}`} change={change}>Block exactly <Id>{name}</Id></Action>
    </div>
  )
}

export function Quotas (): VNode {
  const [text, setText] = useParameter('search')
  const [blocked, setBlocked] = useParameter('blocked')
  const query = { search: useTyped(text), ...blocked && { blocked: true } }
  const [findings, search] = useSearch({
    read: (cursor) => get('quotas', { ...query, cursor, limit: ITEMS_AT_ONCE }),
    idOf: ({ key }) => key,
    wanted: ITEMS_AT_ONCE
  }, query)
  const none = blocked ? 'No such key is blocked.' : `No ${query.search && 'such '}key has a count or a block.`
  const isUnused = !blocked && findings.progress === 1 && !findings.rows.some(({ id }) => id === query.search)
  return (
    <>
      <div class="tools">
        <SearchBox label="Find a key" value={text} onChange={setText} />
        <Choice label="Kind" value={blocked} onChange={setBlocked} options={KINDS} />
      </div>
      <Results findings={findings} search={search} sortKey={({ key }) => key} none={<Empty>{none}</Empty>}
        draw={(row) => <QuotaCard row={row} search={search} />} />
      {query.search && isUnused && <BlockUnused name={query.search} search={search} />}
    </>
  )
}

import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import { useParameter, useTyped } from '../address.js'
import { Action, type Change } from '../changing/change.js'
import { Choice, type Options, SearchBox } from '../parts/controls.js'
import { pageOf, Pager } from '../parts/pager.js'
import { ITEMS_AT_ONCE, Results } from '../parts/results.js'
import { Clock, Empty, Id, Name, Pill } from '../parts/text.js'
import { useRead } from '../reading/read.js'
import { type Row, type Search, useSearch } from '../reading/search.js'
import { get } from '../server.js'
import type { Lock } from '../wire.js'
import { count, plural, timeOf } from '../words.js'

type Holder = Lock['holders'][number]

export const LONG_HOLD_MS = 300_000
const HOLDERS_PER_PAGE = 5
const AGES: Options = [
  ['', 'Any age'], ['10000', 'Over 10 s'], [`${LONG_HOLD_MS}`, 'Over 5 min'], ['3600000', 'Over 1 h']
]

function standingOf ({ holders }: Lock, lease: Holder | undefined, now: number): VNode {
  if (lease?.revoked) {
    const left = <Clock down ms={lease.expiresAt - now} readAt={Date.now()} />
    return <>The lease is revoked, but its holder has not confirmed that. The lock passes on in {left} at the latest.</>
  }
  if (lease !== undefined) return <>The lease is still held.</>
  const [next] = holders
  if (next === undefined) return <>The lease has ended, and the lock is free.</>
  const who = holders.length > 1 ? plural(holders.length, 'other') : <Name>{next.owner ?? 'another lease'}</Name>
  return <>The lease has ended. The lock is now held by {who}.</>
}

function revoking (key: string, holder: Holder, instance: string, search: Search<Lock>): Change {
  const { fence, owner, since, leader } = holder
  return {
    title: <>Revoke this lease on <Id>{key}</Id>?</>,
    facts: { Holder: owner ?? undefined, Instance: instance, Since: timeOf(since), Fence: String(fence) },
    effects: [
      'Its holder is told to stop. The next in line gets in once the holder has confirmed that, or else when the lease '
      + 'would have lapsed. Work that ignores its signal is not stopped.',
      leader && 'This is a leader\'s lease. Another instance takes over, or this one stands again in a moment.'
    ],
    verb: 'Revoke',
    danger: true,
    order: () => ({ path: 'locks/revoke', body: { key, fence } }),
    done: `Revoked the lease on ${key}.`,
    async look () {
      const { now, ...lock } = await get('lock', { key })
      search.put(key, lock.holders.length + lock.waiting > 0 ? lock : undefined, now)
      const lease = lock.holders.find((one) => one.fence === fence)
      return { asSeen: lease !== undefined && !lease.revoked, words: standingOf(lock, lease, now) }
    },
    record: { search: String(fence), concerns: ({ action, target }) => action === 'locks:revoke' && target.key === key }
  }
}

interface CardProps {
  row: Row<Lock>
  search: Search<Lock>
  nameOf (instance: string): string
}

function LockCard ({ row: { item: { key, holders, waiting }, now, readAt }, search, nameOf }: CardProps): VNode {
  const [page, setPage] = useState(1)
  return (
    <section class="card" tabIndex={-1} aria-label={key}>
      <div class="head">
        <h2><Id>{key}</Id></h2>
        {waiting > 0 && <Pill tone={holders[0]?.leader ? '' : 'busy'}>{count(waiting)} waiting</Pill>}
      </div>
      <ul>
        {pageOf(holders, page, HOLDERS_PER_PAGE).map((holder) => (
          <li key={holder.fence} class="row">
            <span class="main">
              {holder.owner !== null && <><Name>{holder.owner}</Name> on </>}
              <Id>{nameOf(holder.instance)}</Id>
              <small>fence {holder.fence}</small>
            </span>
            {holder.leader && <Pill tone="good">Leader</Pill>}
            <span class="note">held for <Clock ms={now - holder.since} readAt={readAt} /></span>
            {holder.revoked ? (
              <Pill tone="bad">Revoked, ends in <Clock down ms={holder.expiresAt - now} readAt={readAt} /></Pill>
            ) : (
              <Action action="locks:revoke" label={`Revoke the lease on ${key}`}
                change={() => revoking(key, holder, nameOf(holder.instance), search)}>Revoke</Action>
            )}
          </li>
        ))}
      </ul>
      <Pager label="Pages of holders" page={page} size={HOLDERS_PER_PAGE} total={holders.length} onTurn={setPage} />
    </section>
  )
}

export function Locks (): VNode {
  const [text, setText] = useParameter('search')
  const [age, setAge] = useParameter('heldForMs')
  // A leader's lease is meant to last, so its age says nothing.
  const query = { search: useTyped(text), ...age && { heldForMs: Number(age), leaders: false } }
  const [findings, search] = useSearch({
    read: (cursor) => get('locks', { ...query, cursor, limit: age ? 1000 : ITEMS_AT_ONCE }),
    idOf: ({ key }) => key,
    wanted: ITEMS_AT_ONCE
  }, query)
  const { data } = useRead(() => get('instances', {}), 'instances', ['tick'])
  const nameOf = (instance: string): string =>
    data?.instances.find(({ id }) => id === instance)?.name ?? `instance ${instance}`
  return (
    <>
      <div class="tools">
        <SearchBox label="Find a key" value={text} onChange={setText} />
        <Choice label="Age" value={age} onChange={setAge} options={AGES} />
      </div>
      <Results findings={findings} search={search} sortKey={({ key }) => key}
        draw={(row) => <LockCard row={row} search={search} nameOf={nameOf} />}
        none={<Empty>{query.search || age ? 'No such lock is held.' : 'No lock is held.'}</Empty>} />
    </>
  )
}

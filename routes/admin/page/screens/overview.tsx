import type { ComponentChildren, VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { linkTo } from '../address.js'
import { SessionContext } from '../changing/change.js'
import { Coverage } from '../parts/results.js'
import { Clock, Empty, Id, Name, Pill, type Tone } from '../parts/text.js'
import { Shown } from '../reading/doubt.js'
import { useRead } from '../reading/read.js'
import { type Findings, useSearch } from '../reading/search.js'
import { get } from '../server.js'
import type { Answer, Request } from '../wire.js'
import { count, plural, span } from '../words.js'
import { LONG_HOLD_MS } from './locks.js'
import { idOf } from './requests/work.js'

type Overview = Answer<'overview'>

/** An instance announces itself every 30 s. */
const SILENT_MS = 45_000
const LARGEST_PAGE = 1000

interface TileProps {
  label: string
  href: string
  findings: Findings<unknown>
  found: number
  tone: Tone
}

/** A count from a search of the store. Until the first pass has ended, it is only a lower bound. */
function Tile ({ label, href, findings, found, tone }: TileProps): VNode {
  const figure = findings.asOf !== undefined ? count(found) : found > 0 ? `${count(found)}+` : '?'
  return (
    <a class={`card tile ${found > 0 ? tone : ''} ${findings.failure ? 'old' : ''}`} href={href}>
      <span>{label}</span>
      <b>{figure}</b>
      <small><Coverage findings={findings} />{findings.failure && `. ${findings.failure.message}`}</small>
    </a>
  )
}

function Outcomes (): VNode {
  const [findings] = useSearch<Request>({
    read: (cursor) => get('requests', { state: 'unsettled', cursor, limit: LARGEST_PAGE }), idOf, wanted: Infinity
  }, 'outcomes')
  const failed = findings.rows.filter(({ item }) => item.failed).length
  return (
    <>
      <Tile label="Unknown outcomes" href={linkTo('requests', { state: 'unknown' })} findings={findings}
        found={findings.rows.length - failed} tone="bad" />
      <Tile label="Failed outcomes" href={linkTo('requests', { state: 'failed' })} findings={findings} found={failed}
        tone="busy" />
    </>
  )
}

function LongHolds (): VNode {
  const [findings] = useSearch({
    read: (cursor) => get('locks', { heldForMs: LONG_HOLD_MS, leaders: false, cursor, limit: LARGEST_PAGE }),
    idOf: ({ key }) => key,
    wanted: Infinity
  }, 'locks')
  return (
    <Tile label="Locks held over 5 min" href={linkTo('locks', { heldForMs: LONG_HOLD_MS })} findings={findings}
      found={findings.rows.length} tone="bad" />
  )
}

function Health ({ kind, health: { ok, latencyMs, problems } }: Overview): VNode {
  return (
    <div class={`card tile ${ok && problems.length === 0 ? 'good' : 'bad'}`}>
      <span>{kind === 'redis' ? 'Redis' : 'The memory store'}</span>
      <b>{!ok ? 'Down' : problems.length > 0 ? plural(problems.length, 'problem') : 'Healthy'}</b>
      <small>{ok ? `Answered in ${count(Math.ceil(latencyMs))} ms` : 'It takes no writes'}</small>
    </div>
  )
}

function Trouble (props: { tone: Tone, kind: string, query: object, children: ComponentChildren }): VNode {
  return (
    <li class="row">
      <Pill tone={props.tone}>{props.kind}</Pill>
      <span class="main">{props.children}</span>
      <a href={linkTo('titles', props.query)}>Open</a>
    </li>
  )
}

function troublesOf ({ name: queue, pauses, lagging }: Overview['queues'][number]): VNode[] {
  const paused = pauses.map(({ titleId, unit, reason, by }) => (
    <Trouble tone="busy" kind="Paused" query={{ queue, only: titleId }}>
      {unit !== undefined && <>Unit <Name>{unit}</Name> of </>}
      {titleId === undefined ? 'All of ' : <><Name>{titleId}</Name> in </>}queue <Id>{queue}</Id>
      {(by ?? reason) && <small><Id>{[by && `by ${by}`, reason].filter(Boolean).join(': ')}</Id></small>}
    </Trouble>
  ))
  return [...paused, ...lagging.map(({ name, pending, lastError }) => (
    <Trouble tone="bad" kind="Lagging" query={{ queue }}>
      Consumer <Name>{name}</Name> of queue <Id>{queue}</Id> is {plural(pending, 'event')} behind
      {lastError && <small><Id>{lastError}</Id></small>}
    </Trouble>
  ))]
}

function Instances ({ instances, now, readAt }: Overview & { readAt: number }): VNode {
  const versions = new Set(instances.map(({ version }) => version))
  // The instance that answered has just been seen, so this is the store's time.
  const storeNow = Math.max(...instances.map(({ seenAt }) => seenAt))
  return (
    <ul class="card list" aria-label="Instances">
      {instances.map(({ id, name, version, startedAt, seenAt }) => (
        <li key={id} class="row">
          <span class="main"><Name>{name}</Name> <code>{id}</code></span>
          {storeNow - seenAt > SILENT_MS && <Pill tone="bad">Silent for {span(storeNow - seenAt)}</Pill>}
          <Pill tone={versions.size > 1 ? 'busy' : ''}>{version}</Pill>
          <span class="note">started <Clock ms={now - startedAt} readAt={readAt} /> ago</span>
        </li>
      ))}
    </ul>
  )
}

export function Overview (): VNode {
  const { screens } = useContext(SessionContext)
  const reading = useRead(() => get('overview', {}), 'overview')
  const { data } = reading
  const troubles = data?.queues.flatMap(troublesOf) ?? []
  return (
    <Shown reading={reading}>
      <div class="tiles">
        {data === undefined ? <div class="card tile"><span>The store</span><b>?</b></div> : <Health {...data} />}
        {screens.includes('requests') && <Outcomes />}
        {screens.includes('locks') && <LongHolds />}
      </div>
      {data?.health.problems.map((problem) => <p class="banner bad">{problem}</p>)}
      {data?.complete === false && <p class="banner">The instances and the queues could not be read.</p>}
      {data?.complete && screens.includes('titles') && (
        <>
          <h2 class="section">Queues that need attention</h2>
          {troubles.length > 0 && <ul class="card list">{troubles}</ul>}
          {troubles.length === 0 && <Empty>Nothing is paused, and no consumer lags.</Empty>}
        </>
      )}
      {data && data.instances.length > 0 && (
        <><h2 class="section">Instances</h2><Instances {...data} readAt={reading.readAt} /></>
      )}
    </Shown>
  )
}

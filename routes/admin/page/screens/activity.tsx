import type { VNode } from 'preact'
import { useParameter, useTyped } from '../address.js'
import { SearchBox } from '../parts/controls.js'
import { useCursors } from '../parts/pager.js'
import { beforeOf, Deed } from '../parts/recorded.js'
import { Empty, Id, Pill } from '../parts/text.js'
import { Shown } from '../reading/doubt.js'
import { useRead } from '../reading/read.js'
import { get } from '../server.js'
import type { RecordedAction } from '../wire.js'
import { timeOf } from '../words.js'

const CHANGES_PER_PAGE = 25

function Entry ({ recorded }: { recorded: RecordedAction }): VNode {
  const { at, target: { queue }, unconfirmed } = recorded
  const before = beforeOf(recorded)
  return (
    <li class={unconfirmed ? 'busy' : 'accent'}>
      <time>{timeOf(at)}</time>
      <span>
        <Deed recorded={recorded} />
        {unconfirmed && <> <Pill tone="busy">May not have been made</Pill></>}
        <small>
          {queue !== undefined && <>In queue <Id>{queue}</Id>. </>}{before && <>Before: <Id>{before}</Id>.</>}
        </small>
      </span>
    </li>
  )
}

function Changes ({ search }: { search: string }): VNode {
  const [before, pager] = useCursors<number>()
  const reading = useRead(() => get('actions', { search, before, limit: CHANGES_PER_PAGE + 1 }), before)
  const all = reading.data?.actions
  const shown = all?.slice(0, CHANGES_PER_PAGE) ?? []
  return (
    <Shown reading={reading}>
      {all?.length === 0 && <Empty>{search ? 'No recorded change matches.' : 'No change is recorded yet.'}</Empty>}
      {shown.length > 0 && <ol class="card timeline">{shown.map((one) => <Entry key={one.id} recorded={one} />)}</ol>}
      {pager(all?.length === CHANGES_PER_PAGE + 1 ? shown.at(-1)?.id : undefined)}
    </Shown>
  )
}

export function Activity (): VNode {
  const [text, setText] = useParameter('search')
  const search = useTyped(text)
  return (
    <>
      <div class="tools"><SearchBox label="Find an operator or a target" value={text} onChange={setText} /></div>
      <Changes key={search} search={search} />
    </>
  )
}

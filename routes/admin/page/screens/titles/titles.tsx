import type { ComponentChildren, VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import { linkTo, useParameter, useTyped } from '../../address.js'
import { SessionContext } from '../../changing/change.js'
import { SearchBox } from '../../parts/controls.js'
import { Pager } from '../../parts/pager.js'
import { Empty, Id, Name, Pill } from '../../parts/text.js'
import { Shown } from '../../reading/doubt.js'
import { useRead } from '../../reading/read.js'
import { get, toFailure } from '../../server.js'
import type { Answer, Queue, Title } from '../../wire.js'
import { capitalized, count, pauseInWords } from '../../words.js'
import { PAUSE_EFFECT, PauseButton } from './pause.js'
import { Timeline } from './timeline.js'
import { ROWS_PER_PAGE, TitleCard } from './title-card.js'
import { TurnsOfUser } from './turns.js'

const TITLES_PER_PAGE = 12
const TOTALS = [
  ['titles', 'Titles'], ['holders', 'Holding'], ['preparing', 'Preparing'], ['waiting', 'In line']
] as const

interface Question {
  search: string
  /** Exactly this title, in place of a search. */
  only: string
  page: number
  /** The page that each title's line is on, where that is not the first. */
  linePages: [titleId: string, page: number][]
}

/** A title that has no turn and no setting is in no listing, so it is asked for by its name. */
async function readOne (queue: string, titleId: string): Promise<Title[]> {
  const { title } = await get('state', { titleId, limit: ROWS_PER_PAGE }, queue).catch((error: unknown) => {
    if (toFailure(error).status === 404) return { title: undefined }
    throw error
  })
  return title === undefined ? [] : [title]
}

async function readTitles (queue: string, { search, only, page, linePages }: Question): Promise<Answer<'titles'>> {
  const offset = (page - 1) * TITLES_PER_PAGE
  const list = await get('titles', { search, offset, limit: only ? 1 : TITLES_PER_PAGE, line: ROWS_PER_PAGE }, queue)
  const exact = only || (list.matches === 0 && search)
  if (exact) Object.assign(list, { matches: 0, titles: await readOne(queue, exact) })
  await Promise.all(linePages.map(async ([titleId, linePage]) => {
    const title = list.titles.find((one) => one.titleId === titleId)
    const query = { titleId, offset: (linePage - 1) * ROWS_PER_PAGE, limit: ROWS_PER_PAGE }
    if (title !== undefined && linePage > 1) title.line = (await get('line', query, queue)).line
  }))
  return list
}

/** The running task is shown above the cards, since the title that the queue is waiting for may be on another page. */
function Task ({ tasks: [first, ...others] }: Answer<'titles'>): VNode | null {
  return first === undefined ? null : (
    <p id="task">
      <Pill tone="busy">Task</Pill> <Name>{first.titleId}</Name> for <Name>{first.userId}</Name>
      {others.length > 0 && ` and ${count(others.length)} more`}
    </p>
  )
}

function QueueScreen ({ queue, tabs }: { queue: Queue, tabs: ComponentChildren }): VNode {
  const { name } = queue
  const [titleText, setTitleText] = useParameter('title')
  const [userText, setUserText] = useParameter('user')
  const [only, setOnly] = useParameter('only')
  const [search, userId] = [useTyped(titleText), useTyped(userText)]
  const [page, setPage] = useState(1)
  const [linePages, setLinePages] = useState(new Map<string, number>())
  const question = { search, only, page, linePages: [...linePages] }
  const reading = useRead(() => readTitles(name, question), question, ['change', 'tick', 'acted'])
  const { data: list, readAt } = reading
  if (list === undefined) return <><div class="tools">{tabs}</div><Shown reading={reading} /></>

  function findTitle (text: string): void {
    setPage(1)
    setOnly('')
    setTitleText(text)
  }
  const card = (title: Title): VNode => (
    <TitleCard key={title.titleId} queue={queue} seen={{ ...list, title }} readAt={readAt} search={search}
      linePage={linePages.get(title.titleId) ?? 1}
      onTurnLine={(next) => setLinePages(new Map(linePages).set(title.titleId, next))} />
  )
  const { totals, matches, titles } = list
  const isIdle = !only && matches === 0 && titles.length > 0
  const mayBeIdle = search && matches > 0 && !titles.some(({ titleId }) => titleId === search)
  const sole = !userId && (only || search) && titles.length === 1 ? titles[0]?.titleId ?? '' : ''
  return (
    <>
      <div class="tools">
        {tabs}
        <PauseButton target={{ queue: name }} seen={list} others={list.pauses} look="primary last" />
      </div>
      <Shown reading={reading}>
        {list.paused && (
          <p id="paused" class="banner"><strong><Id>{capitalized(pauseInWords(list))}</Id>.</strong> {PAUSE_EFFECT}</p>
        )}
        <dl class="card totals">
          {TOTALS.map(([total, label]) => <div><dt>{label}</dt><dd>{count(totals[total])}</dd></div>)}
        </dl>
        <div class="tools">
          <SearchBox label="Find a title or a unit" value={titleText} onChange={findTitle} />
          <SearchBox label="Find a user by ID" value={userText} onChange={setUserText} />
          {only && (
            <button class="filter" aria-label={`Show all titles, and not only ${only}`} onClick={() => setOnly('')}>
              Only <Id>{only}</Id> ×
            </button>
          )}
        </div>
        <Task {...list} />
        {!userId && (
          <>
            {isIdle && <p class="note">No title of this name is in use or has a setting. Check its spelling.</p>}
            {titles.length > 0 ? <div class="titles">{titles.map(card)}</div> : (
              <Empty>{search || only ? 'No title matches.' : 'Nobody holds a title or waits for one.'}</Empty>
            )}
            <Pager label="Pages of titles" page={page} size={TITLES_PER_PAGE} total={matches} onTurn={setPage} />
            {mayBeIdle && (
              <a class="note" href={linkTo('titles', { queue: name, only: search })}>Open exactly <Id>{search}</Id></a>
            )}
          </>
        )}
      </Shown>
      {userId && <TurnsOfUser key={userId} queue={name} userId={userId} />}
      {queue.history && <Timeline key={`${sole} ${userId}`} queue={name} titleId={sole} userId={userId} />}
    </>
  )
}

export function Titles (): VNode {
  const { queues } = useContext(SessionContext)
  const [wanted] = useParameter('queue')
  const shown = wanted === '' ? queues[0] : queues.find(({ name }) => name === wanted)
  const tabs = (queues.length > 1 || shown === undefined) && (
    <nav class="tabs" aria-label="Queues">
      {queues.map(({ name }) => (
        <a href={linkTo('titles', { queue: name })} aria-current={name === shown?.name && 'page'}><Id>{name}</Id></a>
      ))}
    </nav>
  )
  if (shown !== undefined) return <QueueScreen key={shown.name} queue={shown} tabs={tabs} />
  return <><div class="tools">{tabs}</div><Empty>There is no queue <Id>{wanted}</Id>.</Empty></>
}

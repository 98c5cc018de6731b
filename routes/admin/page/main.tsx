import { type FunctionComponent, render, type VNode } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { linkTo, useVisit } from './address.js'
import { type Change, SessionContext } from './changing/change.js'
import { Dialog } from './changing/dialog.js'
import { ignoreDoubleClicks, keepFocus } from './input.js'
import { Liveness, Shown } from './reading/doubt.js'
import { stayConnected } from './reading/news.js'
import { useRead } from './reading/read.js'
import { Activity } from './screens/activity.js'
import { Locks } from './screens/locks.js'
import { Overview } from './screens/overview.js'
import { Quotas } from './screens/quotas/quotas.js'
import { Requests } from './screens/requests/requests.js'
import { Titles } from './screens/titles/titles.js'
import { get, isConsole, pageData, root } from './server.js'
import type { Session } from './wire.js'

const NOTICE_MS = 10_000

type Screen = [name: string, Content: FunctionComponent]

const OVERVIEW: Screen = ['Overview', Overview]
const SCREENS: Record<string, Screen> = {
  locks: ['Locks', Locks],
  requests: ['Requests', Requests],
  quotas: ['Quotas', Quotas],
  titles: ['Titles', Titles],
  activity: ['Activity', Activity]
}

/** The routes of one queue have one role, and its page carries what there is to know of the queue. */
async function readSession (): Promise<Session> {
  const { queue } = pageData
  if (queue === undefined) return get('session', {})
  return { screens: [], actions: ['titles:kick', 'titles:pause', 'titles:configure'], steps: false, queues: [queue] }
}

function App (): VNode {
  const sessionReading = useRead(readSession, 'session', ['tick'])
  const { data: session } = sessionReading
  const { screen, number } = useVisit()
  const [connected, setConnected] = useState<boolean>()
  /** Each question gets a dialog of its own. */
  const [question, setQuestion] = useState<{ change: Change, number: number }>()
  const [notice, setNotice] = useState({ text: '' })
  const [name, Content] = SCREENS[screen] ?? OVERVIEW
  const heading = isConsole ? 'Coordination' : 'Title queue'

  useEffect(() => stayConnected(setConnected), [])
  useEffect(() => { document.title = isConsole ? `${name} · ${heading}` : heading }, [name])
  useEffect(() => {
    const timer = notice.text ? setTimeout(() => setNotice({ text: '' }), NOTICE_MS) : undefined
    return () => clearTimeout(timer)
  }, [notice])

  function ask (change: Change): void {
    setQuestion((last) => ({ change, number: (last?.number ?? 0) + 1 }))
    setNotice({ text: '' })
  }

  function onClose (text: string): void {
    setQuestion(undefined)
    setNotice({ text })
  }

  const link = (to: string): VNode =>
    <a href={linkTo(to)} aria-current={to === screen && 'page'}>{(SCREENS[to] ?? OVERVIEW)[0]}</a>
  return (
    <>
      <header>
        <h1>{heading}</h1>
        <Liveness connected={connected} />
        {session?.actions.length === 0 && <p class="pill">Read only</p>}
        {isConsole && session && <nav aria-label="Screens">{['', ...session.screens].map(link)}</nav>}
      </header>
      {session === undefined ? <main><Shown reading={sessionReading} /></main> : (
        <SessionContext.Provider value={{ ...session, ask }}>
          <main tabIndex={-1}><Content key={number} /></main>
          {question && <Dialog key={question.number} change={question.change} onAnew={ask} onClose={onClose} />}
        </SessionContext.Provider>
      )}
      <p id="notice" role="status">{notice.text}</p>
    </>
  )
}

ignoreDoubleClicks()
keepFocus()
render(<App />, root)

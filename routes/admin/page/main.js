import { render } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { Dialog } from './dialog.js'
import { Locks } from './locks.js'
import { Overview } from './overview.js'
import { html, Problem, Session } from './parts.js'
import { Quotas } from './quotas.js'
import { useRead } from './reading.js'
import { Requests } from './requests.js'
import { base, get, isConsole, stayConnected } from './server.js'
import { Titles } from './titles.js'

const NOTICE_MS = 6000

const SCREENS = {
  '': ['Overview', Overview],
  locks: ['Locks', Locks],
  requests: ['Requests', Requests],
  quotas: ['Quotas', Quotas],
  titles: ['Titles', Titles]
}

/** The routes of one queue have one role, and its page carries what there is to know of the queue. */
async function readSession () {
  if (isConsole) return get('api/session')
  const queues = [{ name: '', history: document.body.dataset.history === 'true' }]
  return { screens: [], actions: ['titles:kick', 'titles:pause', 'titles:configure'], queues }
}

/** Follows links within the console without a reload. Gives a new value for each visit. */
function useVisit () {
  const current = () => ({ screen: isConsole ? (location.origin + location.pathname).slice(base.length) : 'titles' })
  const [visit, setVisit] = useState(current)
  useEffect(() => {
    const arrive = () => setVisit(({ number = 0 }) => ({ ...current(), number: number + 1 }))
    addEventListener('popstate', arrive)
    addEventListener('click', (event) => {
      const link = event.target.closest('a')
      if (link === null || event.ctrlKey || event.metaKey || event.shiftKey) return
      event.preventDefault()
      history.pushState(null, '', link.href)
      arrive()
    })
  }, [])
  return { screen: visit.screen.replace(/\/$/, ''), number: visit.number }
}

function App () {
  const { data: session, error } = useRead(readSession, [], ['tick'])
  const { screen, number } = useVisit()
  const [live, setLive] = useState()
  const [question, ask] = useState()
  const [notice, setNotice] = useState()
  const [name, Screen] = SCREENS[screen] ?? SCREENS['']
  const heading = isConsole ? 'Coordination' : 'Title queue'

  useEffect(() => stayConnected(setLive), [])
  useEffect(() => { document.title = isConsole ? `${name} · ${heading}` : heading }, [name])
  useEffect(() => {
    const timer = setTimeout(() => setNotice(), NOTICE_MS)
    return () => clearTimeout(timer)
  }, [notice])

  function onClose (text) {
    ask()
    setNotice({ text })
  }

  const link = (to) => html`<a href=${base + to} aria-current=${to === screen && 'page'}>${SCREENS[to][0]}</a>`
  return html`
    <header>
      <h1>${heading}</h1>
      <p id="connection" class="pill ${live ? 'good' : live === false ? 'bad' : ''}" role="status">
        ${live ? 'Live' : live === false ? 'Reconnecting' : 'Connecting'}
      </p>
      ${session?.actions.length === 0 && html`<p class="pill">Read only</p>`}
      ${isConsole && session && html`<nav aria-label="Screens">${['', ...session.screens].map(link)}</nav>`}
    </header>
    <main tabindex="-1" class=${live === false ? 'stale' : ''}>
      ${live === false && html`<p class="banner bad">The server is not heard from, so this view is stale.</p>`}
      ${session === undefined && html`<${Problem} error=${error} />`}
      ${session && html`<${Session.Provider} value=${{ ...session, ask }}><${Screen} key=${number} /><//>`}
    </main>
    <p id="notice" role="status">${notice?.text}</p>
    ${question && html`<${Dialog} question=${question} onClose=${onClose} />`}`
}

// The second click of a double click would hit whatever the first has put under the pointer.
addEventListener('click', (event) => {
  if (event.detail < 2 || !event.target.closest('button:not(.repeats)')) return
  event.preventDefault()
  event.stopPropagation()
}, true)

// When what had the focus is redrawn away, its card or else the screen gets it.
let focusPath = []
addEventListener('focusin', ({ target }) => {
  if (!target.closest('dialog')) focusPath = [target, target.closest('.card'), target.closest('main')]
})
new MutationObserver(() => {
  if (focusPath[0]?.isConnected !== false || document.activeElement !== document.body) return
  focusPath.find((element) => element?.isConnected)?.focus({ preventScroll: true })
}).observe(document.body, { childList: true, subtree: true })

render(html`<${App} />`, document.getElementById('app'))

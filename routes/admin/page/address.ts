// Keeps the screen and its search in the URL, so that they can be reloaded and passed on.
import { useEffect, useState } from 'preact/hooks'
import { base, isConsole, toQuery } from './server.js'

const TYPING_MS = 150

export function linkTo (screen: string, query: object = {}): string {
  return (isConsole ? base + screen : location.pathname) + toQuery(query)
}

/** Follows links within the console without a reload. `number` is new for each visit. */
export function useVisit (): { screen: string, number: number } {
  const [number, setNumber] = useState(0)
  useEffect(() => {
    const arrive = (): void => setNumber((last) => last + 1)
    addEventListener('popstate', arrive)
    addEventListener('click', (event) => {
      const link = event.target instanceof Element ? event.target.closest('a:not([target])') : null
      if (link === null || event.ctrlKey || event.metaKey || event.shiftKey) return
      event.preventDefault()
      // The link's own path keeps any `user:password@` of the page's URL, without which this would be refused.
      history.pushState(null, '', link.getAttribute('href'))
      scrollTo(0, 0)
      arrive()
    })
  }, [])
  return { screen: isConsole ? location.pathname.slice(base.length).replace(/\/$/, '') : 'titles', number }
}

/** A member of the URL's query. */
export function useParameter (name: string): [string, (next: string) => void] {
  const [value, setValue] = useState(() => new URLSearchParams(location.search).get(name) ?? '')
  return [value, (next) => {
    const members = { ...Object.fromEntries(new URLSearchParams(location.search)), [name]: next }
    history.replaceState(null, '', location.pathname + toQuery(members))
    setValue(next)
  }]
}

/** Gives `text` without its surrounding spaces, once the user has stopped typing. */
export function useTyped (text: string): string {
  const [settled, setSettled] = useState(text)
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), TYPING_MS)
    return () => clearTimeout(timer)
  }, [text])
  return settled.trim()
}

// Says when what is shown may be out of date.
import { request } from '../server.js'

/** The server writes to the stream every 5 s. */
const SILENCE_MS = 8000
const RETRY_MS = 2000
export const TICK_MS = 5000

/**
 * `change` is for a queue, `acted` comes after a change from this page, and `tick` is for what no message tells of.
 * `tick` also comes whenever the stream connects. A hidden page gets no news, and so asks nothing of the store.
 */
export type News = 'change' | 'acted' | 'tick'

const news = new EventTarget()

export function tell (type: News): void {
  news.dispatchEvent(new Event(type))
}

export function listen (types: readonly News[], listener: () => void, signal: AbortSignal): void {
  for (const type of types) news.addEventListener(type, listener, { signal })
}

/**
 * Keeps the stream open while the page is visible, and tells `onState` whether it is connected. It reads the bytes
 * itself, since an EventSource hides the heartbeats and sends no headers.
 */
export function stayConnected (onState: (connected: boolean) => void): void {
  let current: AbortController | undefined
  let timer: number | undefined

  function retryIn (ms: number): void {
    clearTimeout(timer)
    timer = window.setTimeout(() => {
      onState(false)
      void connect()
    }, ms)
  }

  async function follow (signal: AbortSignal): Promise<void> {
    const { ok, headers, body } = await request('events', undefined, { signal })
    if (!ok || body === null || headers.get('content-type')?.includes('event-stream') !== true) return
    const reader = body.pipeThrough(new TextDecoderStream()).getReader()
    tell('tick')
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      onState(true)
      retryIn(SILENCE_MS)
      if (part.value.includes('data')) tell('change')
    }
  }

  async function connect (): Promise<void> {
    current?.abort()
    clearTimeout(timer)
    if (document.hidden) return
    const { signal } = current = new AbortController()
    retryIn(SILENCE_MS)
    await Promise.allSettled([follow(signal)])
    if (signal.aborted) return
    onState(false)
    retryIn(RETRY_MS)
  }

  document.addEventListener('visibilitychange', () => void connect())
  setInterval(() => document.hidden || tell('tick'), TICK_MS)
  void connect()
}

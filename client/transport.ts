import { TitleClientError } from './errors.js'
import { backoff, sleep, unlessAborted, withTimeout } from './time.js'
import type { TitleClientOptions } from './types.js'

/** How long the server may take to answer, beyond any wait that it was asked for. */
const RESPONSE_TIMEOUT_MS = 15_000
/** A stream that is silent for this long is dead. It is three of the server's default heartbeats. */
const STREAM_TIMEOUT_MS = 45_000
/** The statuses after which the same request may succeed. */
const RETRYABLE = new Set([408, 429, 502, 503, 504])

export interface Call {
  method: 'GET' | 'POST'
  path: string
  /** The query or the body, or a function that gives it for each try. */
  input: object | (() => object)
  /** How long the server is asked to hold its answer back. */
  waitMs?: number
  /** Is called before a retry if the last try may have taken effect. */
  onDoubt?: () => void
}

/** Sends HTTP requests to the title routes, and retries after temporary failures. */
export class Transport {
  readonly #base: URL
  readonly #headers: TitleClientOptions['headers']
  readonly #fetch: NonNullable<TitleClientOptions['fetch']>

  constructor ({ baseUrl, headers, fetch = globalThis.fetch }: TitleClientOptions) {
    if (typeof fetch !== 'function') throw new TypeError('Option "fetch" must be a function')
    this.#base = toBase(baseUrl, 'Option "baseUrl"')
    this.#headers = headers
    // Browsers refuse to run `fetch` as another object's method.
    this.#fetch = (url, init) => fetch(url, init)
  }

  /**
   * Tries until the server answers, or refuses in a way that no retry would change. `signal` stops further tries, and
   * `requestSignal` aborts a request in flight.
   */
  async call<Answer> (call: Call, signal: AbortSignal | undefined, requestSignal = signal): Promise<Answer> {
    for (let failures = 0; ; failures++) {
      signal?.throwIfAborted()
      const [url, init] = await this.#buildRequest(call, 'application/json')
      signal?.throwIfAborted()
      const result = await withTimeout(RESPONSE_TIMEOUT_MS + (call.waitMs ?? 0), requestSignal, async (limit) => {
        const response = await this.#fetch(url, { ...init, signal: limit })
        return { response, text: await unlessAborted(response.text(), limit) }
      }).catch(() => undefined)
      if (result !== undefined && !RETRYABLE.has(result.response.status)) {
        return readAnswer(call, result.response, result.text) as Answer
      }
      await sleep(retryAfter(result?.response) + backoff(failures), signal)
      if (result?.response.status !== 429) call.onDoubt?.()
    }
  }

  /**
   * Calls `onData` for each server-sent event, and reconnects whenever the stream ends, until `signal` aborts. A
   * stream's first event may tell of something that happened long ago. `onCurrent` is called for each line after it.
   */
  async follow<Data> (
    call: Call, signal: AbortSignal, onData: (data: Data) => void, onCurrent: () => void
  ): Promise<void> {
    for (let failures = 0; !signal.aborted; failures++) {
      let hasCaughtUp = false
      const response = await withTimeout(STREAM_TIMEOUT_MS, signal, async (limit, restart) => {
        const [url, init] = await this.#buildRequest(call, 'text/event-stream')
        const response = await this.#fetch(url, { ...init, signal: limit })
        for await (const line of linesOf(response, limit)) {
          restart()
          if (hasCaughtUp) onCurrent()
          if (!response.ok || !line.startsWith('data:')) continue
          failures = 0
          hasCaughtUp = true
          onData(JSON.parse(line.slice('data:'.length)))
        }
        return response
      }).catch(() => undefined)
      await sleep(retryAfter(response) + backoff(failures), signal)
    }
  }

  async #buildRequest ({ method, path, input: given }: Call, accept: string): Promise<[string, RequestInit]> {
    const url = new URL(path, this.#base)
    const headers = new Headers(typeof this.#headers === 'function' ? await this.#headers() : this.#headers)
    const input: object = typeof given === 'function' ? given() : given
    headers.set('accept', accept)
    if (method === 'POST') {
      headers.set('content-type', 'application/json')
      return [url.href, { method, headers, body: JSON.stringify(input) }]
    }
    for (const [name, value] of Object.entries(input)) {
      if (value !== undefined) url.searchParams.set(name, String(value))
    }
    return [url.href, { method, headers }]
  }
}

export function toBase (baseUrl: unknown, name: string): URL {
  const { location } = globalThis as { location?: { href: string } }
  const text = typeof baseUrl === 'string' || baseUrl instanceof URL ? String(baseUrl).replace(/\/?$/, '/') : undefined
  const url = text !== undefined && URL.canParse(text, location?.href) ? new URL(text, location?.href) : undefined
  const extras = url === undefined ? '' : url.username + url.password + url.search + url.hash
  // `fetch` would reject such a URL on every try, which would look just like a server that is down.
  if (url === undefined || !/^https?:$/.test(url.protocol) || extras !== '') {
    throw new TypeError(`${name} must be an http or https URL with no credentials, query or fragment.`)
  }
  return url
}

function readAnswer ({ method, path }: Call, response: Response, text: string): object {
  const { ok, status: statusCode } = response
  const body = parseObject(text)
  if (ok && typeof body.status === 'string') return body
  if (ok) {
    const message = `The answer to ${method} ${path} is not that of a title route. Check "baseUrl".`
    throw new TitleClientError(message, { statusCode })
  }
  const fallback = `${method} ${path} was refused with status ${statusCode}`
  const message = typeof body.message === 'string' ? body.message : fallback
  const code = typeof body.code === 'string' ? body.code : undefined
  throw new TitleClientError(message, { statusCode, code, retryAfterMs: retryAfter(response) })
}

/** Gives an empty object for text that is not JSON, since a proxy or the app's error handler may send anything. */
function parseObject (text: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(text))
  } catch {
    return {}
  }
}

/** `Retry-After` in milliseconds, or 0. It holds seconds or a date. */
function retryAfter (response: Response | undefined): number {
  const value = response?.headers.get('retry-after') ?? ''
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()
  return ms > 0 ? ms : 0
}

/**
 * Yields the lines of a response. It watches `signal` itself, because in Node 20 a read never settles if the abort
 * comes between a body's last byte and its end.
 */
async function* linesOf ({ body }: Response, signal: AbortSignal): AsyncGenerator<string> {
  if (body === null) return
  // Not every browser can iterate over a stream.
  const reader = body.getReader()
  const decoder = new TextDecoder()
  let rest = ''
  try {
    for (;;) {
      const chunk = await unlessAborted(reader.read(), signal)
      if (chunk.done) return
      const lines = (rest + decoder.decode(chunk.value, { stream: true })).split('\n')
      rest = lines.pop() ?? ''
      yield* lines
    }
  } finally {
    reader.cancel().catch(() => {})
  }
}

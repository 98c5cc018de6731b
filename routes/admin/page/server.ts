// How the page makes requests of its server.
import type { PageData } from '../page-data.js'
import type { Answer, Order, Query, Reads, Receipt } from './wire.js'

const REQUEST_TIMEOUT_MS = 20_000

export const root = document.getElementById('app') as HTMLElement
export const pageData: PageData = JSON.parse(decodeURIComponent(root.dataset.page ?? ''))
export const isConsole = pageData.screen !== undefined

const folder = location.pathname.replace(/\/?$/, '/')
/** The path at which the console is served. */
export const base = pageData.screen ? folder.replace(/[^/]+\/$/, '') : folder

/** Why a request got no good answer. `status` is unset if it got none at all. */
export class Failure extends Error {
  readonly status: number | undefined
  readonly code: unknown

  constructor (message: string, status?: number, code?: unknown) {
    super(message)
    this.status = status
    this.code = code
  }

  get needsSignIn (): boolean {
    return this.status === 401
  }

  /** Whether the server has turned the request away, so that it had no effect. */
  get isRefusal (): boolean {
    return this.status !== undefined && this.status < 500 && this.status !== 408
  }
}

export function toFailure (error: unknown): Failure {
  return error instanceof Failure ? error : new Failure('The server does not answer.')
}

/** Members that are unset or empty are left out. */
export function toQuery (members: object): string {
  const given = Object.entries(members).filter(([, value]) => (value ?? '') !== '')
  const query = new URLSearchParams(given).toString()
  return query && `?${query}`
}

/** The URL has the origin, since a relative one would inherit the page's `user:password@`, which `fetch` refuses. */
export function request (path: string, queue: string | undefined, init: RequestInit): Promise<Response> {
  const api = !isConsole ? '' : queue === undefined ? 'api/' : `api/queues/${encodeURIComponent(queue)}/`
  const headers = { accept: 'application/json', ...pageData.headers, ...init.headers }
  return fetch(location.origin + base + api + path, { ...init, headers, redirect: 'manual' })
}

async function call<Body> (path: string, queue: string | undefined, init: RequestInit = {}): Promise<Body> {
  const response = await request(path, queue, { ...init, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) })
  const { ok, status, type, headers } = response
  // An app answers a session that has ended with a 401, with a redirect to its sign-in page, or with that page.
  if (status === 401 || type === 'opaqueredirect' || (ok && headers.get('content-type')?.includes('html'))) {
    throw new Failure('Your session has ended.', 401)
  }
  if (ok) return response.json()
  const { message, code }: Record<string, unknown> = await response.json().catch(() => null) ?? {}
  const text = typeof message === 'string' ? message : `The server answered ${status}`
  throw new Failure(text.replace(/[^.?!]$/, '$&.'), status, code)
}

export function get<Path extends keyof Reads> (path: Path, query: Query<Path>, queue?: string): Promise<Answer<Path>> {
  return call(path + toQuery(query), queue)
}

/** The server records `changeId` with the change, so that the page can find out later whether it was made. */
export function post ({ path, queue, body }: Order, changeId: string): Promise<Receipt> {
  const headers = { 'content-type': 'application/json', 'x-change-id': changeId }
  return call(path, queue, { method: 'POST', headers, body: JSON.stringify(body) })
}

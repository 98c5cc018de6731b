// The page's calls. None stays open, so any number of users and tabs stay within a browser's six connections to a host.
import type { Board, Posts } from './wire.js'

/** This limit covers the body too, so an answer that stalls half-way also ends. */
const TIMEOUT_MS = 3000

/** The server's own error. Any other failure of a call means that no whole answer came. */
export class ServerError extends Error {
  constructor (readonly status: number, message = `The server answered ${status}.`) {
    super(message)
  }
}

async function call<Answer> (path: string, init?: RequestInit): Promise<Answer> {
  // With the cache, a browser would hold a call back behind an earlier one for the same URL that hangs.
  const response = await fetch(path, { ...init, cache: 'no-store', signal: AbortSignal.timeout(TIMEOUT_MS) })
  if (response.ok) return response.json()
  const refusal: { message?: string } | null = await response.json().catch(() => null)
  throw new ServerError(response.status, refusal?.message)
}

export const readBoard = (): Promise<Board> => call('board')

export function post<Path extends keyof Posts> (path: Path, body: Posts[Path]['body']): Promise<Posts[Path]['answer']> {
  return call(path, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) })
}

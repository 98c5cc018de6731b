import { keyFault } from '../common/keys.js'
import type { Ticket } from './backend.js'

/** Where instances hear that a lease which may have copies was released. The message is the ticket. */
export const RELEASED = 'lock:released'

export function toHandle (key: string, ticket: Ticket): string {
  return Buffer.from(JSON.stringify([key, ticket])).toString('base64url')
}

/** Gives `undefined` for any text that `toHandle` cannot have made. */
export function fromHandle (handle: string): { key: string, ticket: Ticket } | undefined {
  if (handle.length > 10_000) return undefined
  try {
    const [key, ticket]: unknown[] = JSON.parse(Buffer.from(handle, 'base64url').toString())
    if (typeof key !== 'string' || typeof ticket !== 'string' || toHandle(key, ticket) !== handle) return undefined
    return keyFault(key) === undefined ? { key, ticket } : undefined
  } catch {
    return undefined
  }
}

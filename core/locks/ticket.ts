import { keyFault } from '../common/keys.js'

/** One try for a lock, as `<token>:<permits>:<ttl>:<owner>`. It names a waiter and then the lease, and carries their terms. */
export type Ticket = string

export interface Terms {
  permits: number
  ttl: number
  owner: string | undefined
}

/** Stands for any larger number of permits. */
const UNLIMITED = 1e12

const TICKET = /^[\w-]{32}:(\d{1,13}):(\d{1,13}):(.*)$/s

export function makeTicket (token: string, { permits, ttl, owner = '' }: Terms): Ticket {
  return `${token}:${Math.min(permits, UNLIMITED)}:${ttl}:${owner}`
}

export function termsOf (ticket: Ticket): Terms {
  const [, permits, ttl, owner] = TICKET.exec(ticket) ?? []
  return { permits: Number(permits), ttl: Number(ttl), owner: owner || undefined }
}

/** Where a waiter hears of its grant. */
export function topicOf (ticket: Ticket): string {
  return `lock:${ticket.slice(0, 32)}`
}

/** Where instances hear that a lease which may have copies was released. The message is the ticket. */
export const RELEASED = 'lock:released'

export function toHandle (key: string, ticket: Ticket): string {
  return Buffer.from(JSON.stringify([key, ticket])).toString('base64url')
}

/** Nothing, if `handle` is not one that `toHandle` can have made. */
export function fromHandle (handle: string): { key: string, ticket: Ticket } | undefined {
  if (handle.length > 10_000) return undefined
  try {
    const [key, ticket]: unknown[] = JSON.parse(Buffer.from(handle, 'base64url').toString())
    if (typeof key !== 'string' || typeof ticket !== 'string' || toHandle(key, ticket) !== handle) return undefined
    return keyFault(key) === undefined && ticket.isWellFormed() && TICKET.test(ticket) ? { key, ticket } : undefined
  } catch {
    return undefined
  }
}

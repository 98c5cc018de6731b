import type { Ticket } from '../lease/backend.js'

// The ticket of a lock is `<token>:<permits>:<ttl>:<owner>`, so it carries its own terms.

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

export function isTicket (text: string): boolean {
  return text.isWellFormed() && TICKET.test(text)
}

export function termsOf (ticket: Ticket): Terms {
  const [, permits, ttl, owner] = TICKET.exec(ticket) ?? []
  return { permits: Number(permits), ttl: Number(ttl), owner: owner || undefined }
}

/** Where a waiter hears of its grant. */
export function topicOf (ticket: Ticket): string {
  return `lock:${ticket.slice(0, 32)}`
}

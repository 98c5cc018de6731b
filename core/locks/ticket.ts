import type { Ticket } from '../lease/backend.js'

// The ticket of a lock is `<token>:<permits>:<ttl>:<owner>`, so it carries its own terms.

/** What the caller asked for, as far as the store has to know it. */
export interface TicketTerms {
  permits: number
  ttl: number
  owner: string | undefined
  /** Whether the ticket is for `lead`, whose lease is meant to last. Default: false. */
  leader?: boolean
}

/** Stands for any larger number of permits. */
const UNLIMITED = 1e12

const TICKET = /^[\w!-]{32}:(\d{1,13}):(\d{1,13}):(.*)$/s

/** A leader's token ends with this. The rest of it still has 96 random bits. */
const OF_LEADER = '-leads'

export function isLeader (ticket: Ticket): boolean {
  return ticket.endsWith(OF_LEADER, 32)
}

export function makeTicket (token: string, { permits, ttl, owner = '', leader = false }: TicketTerms): Ticket {
  const marked = leader ? token.slice(0, -OF_LEADER.length) + OF_LEADER : token
  return `${marked}:${Math.min(permits, UNLIMITED)}:${ttl}:${owner}`
}

export function isTicket (text: string): boolean {
  return text.isWellFormed() && TICKET.test(text) && !isPlaceholder(text)
}

/** What stands in for a revoked ticket. No token has a `!`, so no handle names it. lua/uncontended.lua has the same. */
export function placeholderOf (ticket: Ticket): Ticket {
  return `${ticket.slice(0, 10)}!${ticket.slice(11)}`
}

export function isPlaceholder (ticket: Ticket): boolean {
  return ticket[10] === '!'
}

export function termsOf (ticket: Ticket): TicketTerms {
  const [, permits, ttl, owner] = TICKET.exec(ticket) ?? []
  return { permits: Number(permits), ttl: Number(ttl), owner: owner || undefined }
}

/** Gives the topic on which a waiter is woken. lua/admit.lua builds the same name. */
export function topicOf (ticket: Ticket): string {
  return `lock:${ticket.slice(0, 32)}`
}

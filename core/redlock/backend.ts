import type { Ticket } from '../lease/backend.js'

/** The atomic operations on one of the independent servers. */
export interface Voter {
  /** Takes the key for `ttl` if it is free, and gives a fence above all that this server knows of. */
  propose (key: string, ticket: Ticket, ttl: number): Promise<string | false>
  /** Takes the key if it is free. If the ticket then has it, later proposals here are above `fence`. */
  confirm (key: string, ticket: Ticket, ttl: number, fence: number): Promise<boolean>
  /** Makes the ticket's vote last at least `ttl`. It never takes the key, and never shortens its life. */
  renew (key: string, ticket: Ticket, ttl: number): Promise<boolean>
  /** Frees the key if the ticket has it, and says whether it did. */
  release (key: string, ticket: Ticket): Promise<boolean>
}

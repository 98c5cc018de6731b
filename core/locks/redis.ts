import type { Ticket } from '../lease/backend.js'
import type { Page, Search } from '../store/pages.js'
import type { UndoCall } from '../store/redis/call.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { rarely, Script } from '../store/redis/script.js'
import {
  type Holding, type Inspection, type KeptPlaces, type LineTerms, type LockBackend, NOT_IN_LINE, type TicketState
} from './backend.js'
import lua from './lua.generated.js'
import { termsOf } from './ticket.js'

/** A script says where a ticket stands with its fence, with the time for which it is blocked, or with `false`. */
type TicketReply = string | number | false
type InspectReply = [waiting: number, holding: number, ...holders: [Ticket, fence: string, expiresAt: number][]]

// Redis defines every function of a script anew on each call. Leaving out those of a contended lock until they are
// needed gives a lone caller who does not take the shortcut 16% more pairs a second.
const script = new Script([lua.uncontended, rarely(lua.line, lua.groups, lua.inspect, lua.revoke)], lua.alone)
const isGrant = (reply: TicketReply): boolean => typeof reply === 'string'

const acquire = script.operation<TicketReply>('acquire', {
  priority: 'new',
  fenced: true,
  durable: isGrant,
  shortcut: ([ticket, ttl, maxWaiters]) => ttl ? [String(ticket), String(ttl), String(maxWaiters)] : undefined
})
const acquireWithPriority = script.operation<TicketReply>('acquireWithPriority', {
  priority: 'new', fenced: true, durable: isGrant
})
const acquirePromised = script.operation<TicketReply>('acquireEvenIfFull', { fenced: true, durable: isGrant })
const poll = script.operation<TicketReply>('poll', { priority: 'renewal', fenced: true, durable: isGrant })
const keepPlaces = script.operation<[number | false, ...Ticket[]]>('keepPlaces', { priority: 'renewal', fenced: true })
const withdraw = script.operation<true>('withdraw', { fenced: true })
const renew = script.operation<boolean>('renew', { priority: 'renewal', durable: Boolean })
const release = script.operation<boolean>('release', {
  fenced: true,
  shortcut: ([ticket, copied]) => copied ? undefined : [String(ticket)]
})
const find = script.operation<[string, number] | false>('find', { priority: 'new', durable: Boolean })
const holds = script.operation<[string, number] | false>('find', { idempotent: true })
const inspect = script.operation<InspectReply>('inspect', { priority: 'new', idempotent: true })
const revoke = script.operation<boolean>('revoke', { durable: Boolean })

function readTicketState (reply: TicketReply): TicketState {
  if (typeof reply === 'string') return { state: 'holds', fence: Number(reply) }
  return reply === false ? NOT_IN_LINE : { state: 'waits', blockedMs: reply }
}

/** Undoes a failed join without its reply, since releasing a ticket that is not there does nothing. */
function releaseOf (ticket: Ticket): UndoCall {
  return { operation: release, args: [ticket, false], forMs: termsOf(ticket).ttl }
}

/** Keeps locks on Redis, under keys that start with `space`. Its script starts in lua/uncontended.lua. */
export class RedisLocks implements LockBackend {
  readonly #redis: RedisEngine
  readonly #space: string
  readonly #needsRoom: boolean

  /** Unless a lock `needsRoom`, it is granted by a Redis that is full or overloaded too. */
  constructor (redis: RedisEngine, space: string, { needsRoom } = { needsRoom: true }) {
    this.#needsRoom = needsRoom
    this.#redis = redis
    this.#space = space
  }

  acquire (key: string, ticket: Ticket, terms: LineTerms, maxWaiters: number): Promise<TicketState> {
    const { permits, ttl, priority = 0 } = terms
    const args = [ticket, permits === 1 && String(ttl), maxWaiters]
    if (priority !== 0) args.push(priority)
    const operation = !this.#needsRoom ? acquirePromised : priority === 0 ? acquire : acquireWithPriority
    return this.#redis.callOn(operation, this.#space, key, args, () => releaseOf(ticket), ttl).then(readTicketState)
  }

  poll (key: string, ticket: Ticket): Promise<TicketState> {
    return this.#redis.callOn(poll, this.#space, key, [ticket], undefined, termsOf(ticket).ttl).then(readTicketState)
  }

  async keepPlaces (key: string, tickets: readonly Ticket[], ttl: number): Promise<KeptPlaces> {
    const [blockedMs, ...absent] = await this.#redis.callOn(keepPlaces, this.#space, key, [tickets, ttl])
    return { blockedMs: blockedMs === false ? Infinity : blockedMs, absent }
  }

  withdraw (key: string, tickets: readonly Ticket[]): Promise<unknown> {
    return this.#redis.callOn(withdraw, this.#space, key, [tickets])
  }

  renew (key: string, ticket: Ticket, ttl: number, timeLeft: number): Promise<boolean> {
    return this.#redis.callOn(renew, this.#space, key, [ticket, ttl], undefined, timeLeft)
  }

  release (key: string, ticket: Ticket, copied: boolean): Promise<boolean> {
    return this.#redis.callOn(release, this.#space, key, [ticket, copied])
  }

  async find (key: string, ticket: Ticket): Promise<Holding | undefined> {
    const found = await this.#redis.callOn(find, this.#space, key, [ticket], undefined, (it) => it ? it[1] : Infinity)
    return found === false ? undefined : { fence: Number(found[0]), remainingMs: found[1] }
  }

  async holds (key: string, ticket: Ticket): Promise<boolean> {
    return await this.#redis.callOn(holds, this.#space, key, [ticket]) !== false
  }

  async inspect (key: string, most = -1): Promise<Inspection> {
    const [waiting, holding, ...found] = await this.#redis.callOn(inspect, this.#space, key, [most])
    const holders = found.map(([ticket, fence, expiresAt]) => ({ ticket, fence: Number(fence), expiresAt }))
    return { waiting, holding, holders }
  }

  list<Item> (search: Search<Item>): Promise<Page<Item>> {
    return this.#redis.scanner.page([this.#space], search)
  }

  revoke (key: string, fence: number): Promise<boolean> {
    return this.#redis.callOn(revoke, this.#space, key, [String(fence)])
  }
}

import { ignore } from '../common/promises.js'
import type { Ticket } from '../lease/backend.js'
import type { Runtime } from '../runtime/runtime.js'
import { type LockBackend, MAX_WITHDRAWN } from './backend.js'

export type Exit = Pick<LockBackend, 'withdraw'>

/** Tickets of one key that leave in one call. */
interface Party {
  readonly tickets: Ticket[]
  /** The longest of the tickets' `ttl`s, after which there is nothing left to take out. */
  ttl: number
  /** Resolves after the first try to send the call. */
  readonly sent: Promise<void>
}

/** Takes the tickets of callers who gave up out of the store, in the background. */
export class Departures {
  readonly #runtime: Runtime
  readonly #backend: Exit
  /** For each key, the party that still takes tickets. */
  readonly #gathering = new Map<string, Party>()
  /** For each key, this resolves once the callers who gave up during a call are out of the way. */
  readonly #leaving = new Map<string, Promise<void>>()

  constructor (runtime: Runtime, backend: Exit) {
    this.#runtime = runtime
    this.#backend = backend
  }

  /**
   * Takes out a ticket that waits or holds, along with the others of its key that give up at the same moment. The call
   * is made before the caller hears of its failure, so it goes ahead of that caller's next. Never rejects.
   */
  add (key: string, ticket: Ticket, ttl: number): Promise<void> {
    const party = this.#gathering.get(key) ?? this.#gather(key)
    party.ttl = Math.max(party.ttl, ttl)
    if (party.tickets.push(ticket) === MAX_WITHDRAWN) this.#gathering.delete(key)
    return party.sent
  }

  /** A caller of `key` gave up during a call, and `gone` resolves once that is undone. Closing waits for it. */
  noteLeaving (key: string, gone: Promise<void>): void {
    const all = Promise.all([this.#leaving.get(key), gone]).then(ignore)
    this.#leaving.set(key, all)
    void this.#runtime.lifecycle.during(all).then(() => {
      if (this.#leaving.get(key) === all) this.#leaving.delete(key)
    })
  }

  /** If callers of `key` have given up and may still be in a newcomer's way, resolves once they no longer are. */
  leaving (key: string): Promise<void> | undefined {
    // Every request comes here, and a look-up would have to hash its key.
    return this.#leaving.size === 0 ? undefined : this.#leaving.get(key)
  }

  #gather (key: string): Party {
    const sent = this.#runtime.background.run(() => Promise.resolve().then(() => this.#send(key, party)))
    const party: Party = { tickets: [], ttl: 0, sent }
    this.#gathering.set(key, party)
    return party
  }

  async #send (key: string, party: Party): Promise<void> {
    if (this.#gathering.get(key) === party) this.#gathering.delete(key)
    if (this.#runtime.lifecycle.closed) return
    await this.#runtime.retryInBackground(() => this.#backend.withdraw(key, party.tickets), party.ttl)
  }
}

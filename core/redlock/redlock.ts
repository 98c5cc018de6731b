import { hadNoEffect, retryAfter, StoreUnavailable } from '../common/errors.js'
import { unlessAborted } from '../common/promises.js'
import type { LeaseBackend, Ticket } from '../lease/backend.js'
import type { HeldLease } from '../lease/lease.js'
import { Leases } from '../lease/leases.js'
import type { LeaseSettings } from '../lease/options.js'
import type { LeaseSource } from '../lease/taker.js'
import { cameTooLate, safetyMargin } from '../runtime/renewal.js'
import type { Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import { Wait } from '../runtime/wait.js'
import type { Voter } from './backend.js'
import { majorityOf, tally } from './majority.js'

const FIRST_PAUSE_MS = 10
const LONGEST_PAUSE_MS = 200

/** Grants exclusive leases that a majority of independent servers hold. */
export class Quorum implements LeaseSource<LeaseSettings>, LeaseBackend {
  readonly runtime: Runtime
  readonly resource = 'redlock'
  readonly #voters: Voter[]
  readonly #needed: number
  readonly #leases: Leases
  /** The tickets that are being renewed, and have not been released since that renewal was sent. */
  readonly #renewing = new Set<Ticket>()

  constructor (runtime: Runtime, voters: Voter[]) {
    this.runtime = runtime
    this.#voters = voters
    this.#needed = majorityOf(voters.length)
    this.#leases = new Leases(runtime, this, this.resource)
  }

  async take (key: string, settings: LeaseSettings): Promise<HeldLease | null> {
    const deadline = now() + settings.wait
    const wait = new Wait(this.runtime, { signal: settings.signal, resource: this.resource })
    try {
      for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
        const lease = await this.runtime.lifecycle.during(this.#attempt(key, settings))
        if (lease !== null || now() >= deadline) return lease
        // The pause is random, so that rivals who split the vote do not meet again.
        await wait.sleep(Math.min(now() + Math.random() * pause, deadline))
      }
    } finally {
      wait.end()
    }
  }

  async renew (key: string, ticket: Ticket, ttl: number): Promise<boolean> {
    this.#renewing.add(ticket)
    const votes = this.#voters.map((voter) => voter.renew(key, ticket, ttl))
    const held = this.#isHeld(votes)
    // A lease that still stands spreads to servers that lack it, so that it outlasts the loss of any minority.
    const spreading = this.#voters.map(async (voter, index) => {
      const lacksIt = await votes[index] === false
      if (lacksIt && await held && this.#renewing.has(ticket)) await voter.confirm(key, ticket, ttl, 0)
    })
    void Promise.allSettled(spreading).then(() => this.#renewing.delete(ticket))
    return held
  }

  release (key: string, ticket: Ticket): Promise<boolean> {
    this.#renewing.delete(ticket)
    // A split vote does not show that the lease was lost, since servers that have gone silent may still hold it.
    const votes = tally(this.#voters.map((voter) => voter.release(key, ticket)), this.runtime.clock)
    return this.runtime.lifecycle.during(votes).then(({ refused }) => !refused)
  }

  async #isHeld (votes: Promise<boolean>[]): Promise<boolean> {
    const { yes, refused, error } = await tally(votes)
    if (yes.length < this.#needed && !refused) throw error
    return !refused
  }

  /**
   * Tries once, in two rounds. The first wins a majority, whose highest proposal is the fence. The second stores that
   * fence on a majority, which shares a server with the majority of any later holder.
   */
  async #attempt (key: string, settings: LeaseSettings): Promise<HeldLease | null> {
    const { ttl, signal } = settings
    const ticket = this.runtime.newToken()
    const askedAt = now()
    const votes = new Votes()
    const ask = async <Yes> (question: (voter: Voter) => Promise<Yes | false>): Promise<Yes[] | undefined> => {
      const answers = this.#voters.map((voter) => votes.note(voter, question(voter)))
      const { yes } = await unlessAborted(tally(answers, this.runtime.clock), signal)
      return yes.length >= this.#needed ? yes : undefined
    }

    let lease: HeldLease | null = null
    try {
      const proposals = await ask((voter) => voter.propose(key, ticket, ttl))
      if (proposals === undefined) return null
      const fence = Math.max(...proposals.map(Number))
      if (await ask((voter) => voter.confirm(key, ticket, ttl, fence)) === undefined) return null

      // The servers' clocks may run faster than this one.
      const since = askedAt - safetyMargin(ttl)
      if (cameTooLate(since, ttl)) {
        const message = `The servers took longer to grant a lease than its ttl of ${ttl} ms`
        throw retryAfter(1000, new StoreUnavailable(message))
      }
      lease = this.#leases.open({ key, ticket, fence, since, restored: false, exclusive: true }, settings)
      return lease
    } finally {
      if (lease === null) this.#takeBack(key, ticket, ttl, votes)
    }
  }

  /** Releases the votes of a try that failed, on the servers that may have given one. */
  #takeBack (key: string, ticket: Ticket, ttl: number, votes: Votes): void {
    if (this.runtime.lifecycle.closed) return
    const release = async (voter: Voter): Promise<true> => {
      if (votes.mayHaveGiven(voter)) await voter.release(key, ticket)
      return true
    }
    void this.runtime.retryInBackground(() => tally(this.#voters.map(release)), ttl)
  }
}

/** Knows which servers may have voted for one ticket. */
class Votes {
  /** For each server, how many of its answers were yes, are still to come, or were lost. */
  readonly #possible = new Map<Voter, number>()

  /** Notes the answer of `voter`, and passes it on. */
  async note<Yes> (voter: Voter, answer: Promise<Yes | false>): Promise<Yes | false> {
    this.#count(voter, 1)
    try {
      const vote = await answer
      if (vote === false) this.#count(voter, -1)
      return vote
    } catch (error) {
      if (hadNoEffect(error)) this.#count(voter, -1)
      throw error
    }
  }

  mayHaveGiven (voter: Voter): boolean {
    return this.#possible.get(voter) !== 0
  }

  #count (voter: Voter, change: number): void {
    this.#possible.set(voter, (this.#possible.get(voter) ?? 0) + change)
  }
}

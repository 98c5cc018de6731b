/** The most calls that one party has in a round. */
const PER_ROUND = 64

/** A member of `Rounds`, which sets its `round`. */
interface Member {
  readonly party: string | undefined
  round: number
}

/**
 * A line that is fair to its parties. It is served in rounds, each in the order of arrival. A call joins the next
 * round, unless its party has filled its places there. So a party that floods the line waits behind its own calls, and
 * holds up the others only by its places in two rounds.
 */
export class Rounds<Item extends Member> {
  size = 0
  readonly #rounds = new Map<number, Set<Item>>()
  /** For each party: how many calls it has here, and the place of its latest, which counts on from round to round. */
  readonly #parties = new Map<string, { calls: number, place: number }>()
  #first = 0
  #last = 0

  add (item: Item): void {
    const place = this.#nextPlaceOf(item.party)
    if (item.party !== undefined) {
      this.#parties.set(item.party, { calls: (this.#parties.get(item.party)?.calls ?? 0) + 1, place })
    }
    item.round = Math.floor(place / PER_ROUND)
    this.#rounds.set(item.round, (this.#rounds.get(item.round) ?? new Set<Item>()).add(item))
    this.#last = Math.max(this.#last, item.round)
    this.size++
  }

  delete (item: Item): void {
    const { party, round } = item
    const members = this.#rounds.get(round)
    if (members?.delete(item) !== true) return
    if (members.size === 0) this.#rounds.delete(round)
    const standing = party === undefined ? undefined : this.#parties.get(party)
    if (party !== undefined && standing !== undefined && --standing.calls === 0) this.#parties.delete(party)
    if (--this.size === 0) this.#first = this.#last
  }

  /** Whether an item waits behind more of its party's calls than a round has room for. */
  isFarBack ({ round }: Item): boolean {
    return round > this.#current + 1
  }

  /** Whether few parties wait, and the next call of this one would be in the next round. */
  hasPlaceFor (party: string | undefined): boolean {
    return this.#parties.size < PER_ROUND && this.#nextPlaceOf(party) < (this.#current + 2) * PER_ROUND
  }

  /** At most how many calls would be ahead of one of this party's. No later round is fuller than the first two. */
  aheadOf (party: string | undefined): number {
    const current = this.#current
    const [now = 0, next = 0] = [current, current + 1].map((round) => this.#rounds.get(round)?.size)
    const later = Math.floor(this.#nextPlaceOf(party) / PER_ROUND) - (current + 1)
    return Math.min(this.size, now + next + later * Math.max(now, next, PER_ROUND))
  }

  * [Symbol.iterator] (): Iterator<Item> {
    for (let round = this.#current; round <= this.#last; round++) yield* this.#rounds.get(round) ?? []
  }

  /** The round that is being served. */
  get #current (): number {
    while (this.#first < this.#last && !this.#rounds.has(this.#first)) this.#first++
    return this.#first
  }

  #nextPlaceOf (party: string | undefined): number {
    const latest = party === undefined ? undefined : this.#parties.get(party)?.place
    return Math.max((this.#current + 1) * PER_ROUND, (latest ?? 0) + 1)
  }
}

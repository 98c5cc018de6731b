/**
 * A set, in no order, for objects that come and go by the thousand each second. It notes a member's place on the member
 * itself. A `Set` renews its table as members change, and each old table points to the next, which keeps them from
 * being collected young. That costs 10% of the requests a second on the benchmark's `quota` row.
 */
export class Bag<Member extends object> {
  readonly #members: Member[] = []
  readonly #place = Symbol('place')

  get size (): number {
    return this.#members.length
  }

  has (member: Member): boolean {
    return this.#marks(member)[this.#place] !== undefined
  }

  add (member: Member): void {
    this.#marks(member)[this.#place] ??= this.#members.push(member) - 1
  }

  /** Gives `false` if `member` was not in the bag. */
  delete (member: Member): boolean {
    const place = this.#marks(member)[this.#place]
    if (place === undefined) return false
    const last = this.#members.pop()
    if (last !== undefined && last !== member) this.#marks(this.#members[place] = last)[this.#place] = place
    this.#marks(member)[this.#place] = undefined
    return true
  }

  /** Gives a copy of the members, so that the bag may change during a loop over them. */
  list (): Member[] {
    return [...this.#members]
  }

  #marks (member: Member): Record<symbol, number | undefined> {
    return member as Record<symbol, number | undefined>
  }
}

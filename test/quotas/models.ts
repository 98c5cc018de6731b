// What each algorithm should have counted, worked out anew each time from a list of every use.

const HOUR = 3_600_000

export interface Use {
  at: number
  amount: number
  /** The limit of its take. */
  limit: number
  /** For a fixed window: the end of the one that it fell in. */
  until?: number
}

const sum = (uses: Use[]) => uses.reduce((total, { amount }) => total + amount, 0)

export abstract class Model {
  protected uses: Use[] = []

  /** The least and the most that a store may count at `time`, which is not before the latest use. */
  abstract used (time: number): [least: number, most: number]

  /** A take has been made under `limit`, whether it was allowed or not. */
  asked (_at: number, _limit: number): void {}

  count (use: Use): void {
    this.uses.push(use)
  }

  giveBack (use: Use, amount: number, _at: number): void {
    use.amount -= amount
  }

  reset (): void {
    this.uses = []
  }
}

export class Fixed extends Model {
  constructor (readonly window: number) {
    super()
  }

  used (time: number): [number, number] {
    const used = sum(this.uses.filter(({ until }) => until > time))
    return [used, used]
  }

  count (use: Use): void {
    use.until = this.uses.find(({ until, amount }) => until > use.at && amount > 0)?.until ?? use.at + this.window
    super.count(use)
  }
}

export class Sliding extends Model {
  constructor (readonly window: number) {
    super()
  }

  used (time: number): [number, number] {
    const within = (span: number) => sum(this.uses.filter(({ at }) => at + span > time))
    return [within(this.window), within(1.02 * this.window)]
  }
}

export class Hours extends Model {
  constructor (readonly anchor: number) {
    super()
  }

  used (time: number): [number, number] {
    const hourOf = (moment: number) => Math.floor((moment - this.anchor) / HOUR)
    const used = sum(this.uses.filter(({ at }) => hourOf(at) === hourOf(time)))
    return [used, used]
  }
}

export class Bucket extends Model {
  #log: { at: number, limit?: number, add?: Use, amount?: number, takeBack?: Use }[] = []

  constructor (readonly window: number) {
    super()
  }

  /** `missing` is what the bucket lacks, times the window. Once it is full, earlier uses cannot be given back. */
  used (time: number): [number, number] {
    let [missing, rate, last] = [0, 0, 0]
    const drawn = new Set<Use>()
    for (const { at, limit, add, amount, takeBack } of [...this.#log, { at: time }]) {
      missing = Math.max(0, missing - (at - last) * rate)
      last = at
      if (missing === 0) drawn.clear()
      if (limit !== undefined) rate = limit
      if (add !== undefined) {
        if (missing === 0) rate = add.limit
        missing += amount * this.window
        drawn.add(add)
      }
      if (drawn.has(takeBack)) missing = Math.max(0, missing - amount * this.window)
    }
    const used = Math.ceil(missing / this.window)
    return [used, used]
  }

  asked (at: number, limit: number): void {
    this.#log.push({ at, limit })
  }

  count (use: Use): void {
    this.#log.push({ at: use.at, add: use, amount: use.amount })
  }

  giveBack (use: Use, amount: number, at: number): void {
    super.giveBack(use, amount, at)
    this.#log.push({ at, takeBack: use, amount })
  }

  reset (): void {
    this.#log = []
  }
}

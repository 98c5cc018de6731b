import { describe } from '../common/errors.js'
import type { Store } from '../store/store.js'
import type { News, QueueBackend } from './backend.js'

const REPORTED_FOR_MS = 86_400_000

/** Reports in the log and in `health()` that a queue has lost one of its keys. redis/lua/repair.lua mends the queue. */
export class DamageReport {
  readonly #store: Store
  readonly #name: string
  #damagedAt = 0
  #isInUse = false

  constructor (store: Store, backend: QueueBackend, name: string) {
    this.#store = store
    this.#name = name
    store.healthChecks.push(async () => {
      // Only an operation finds the loss, and nobody may be making one.
      if (this.#isInUse && !store.lifecycle.closing) await backend.tick()
      return this.#problems()
    })
  }

  /** Gives whether the news is the first of a recent loss. */
  note ({ damagedAt = 0, dueIn, waiting }: News): boolean {
    this.#isInUse = dueIn !== undefined || waiting > 0
    if (damagedAt <= this.#damagedAt) return false
    this.#damagedAt = damagedAt
    const [problem] = this.#problems()
    if (problem !== undefined) this.#store.log.error({ queue: this.#name }, `fastify-coordination: ${problem}`)
    return problem !== undefined
  }

  #problems (): string[] {
    if (Date.now() - this.#damagedAt >= REPORTED_FOR_MS) return []
    const when = new Date(this.#damagedAt).toISOString()
    return [`A key of title queue ${describe(this.#name)} was lost in Redis, and the queue was rebuilt from the others `
      + `at ${when}. Turns, their data, pauses or what configure() set may be missing.`]
  }
}

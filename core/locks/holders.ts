import { describe } from '../common/errors.js'
import { deferred, ignore } from '../common/promises.js'
import { INSTANCE_LENGTH, type Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import type { Inspection, LockBackend } from './backend.js'
import { isLeader, isPlaceholder, termsOf } from './ticket.js'
import type { LockHolder, LockState } from './types.js'

/** A refusal waits no longer than this to learn who holds the key. */
const PATIENCE_MS = 100
const KEYS_NAMED = 16
const HOLDERS_NAMED = 3

export function lockStateOf ({ waiting, holders: found }: Inspection): LockState {
  const holders = found.map(({ ticket, fence, expiresAt }): LockHolder => ({
    fence,
    expiresAt,
    owner: termsOf(ticket).owner ?? null,
    // A fence is the time of its grant in microseconds, unless the store's clock has gone back.
    since: Math.min(Math.floor(fence / 1000), expiresAt),
    instance: ticket.slice(0, INSTANCE_LENGTH),
    ...isLeader(ticket) && { leader: true },
    ...isPlaceholder(ticket) && { revoked: true }
  }))
  return { holders: holders.sort((a, b) => a.fence - b.fence), waiting }
}

function sentenceFor (key: string, found: Inspection): string[] {
  const { holders } = lockStateOf(found)
  if (holders.length === 0) return []
  const named = holders.map(({ owner, instance, fence, since, revoked }) => {
    const who = `${owner === null ? '' : `${describe(owner)} on `}instance ${instance}`
    return `${who} since ${new Date(since).toISOString()}, with fence ${fence}${revoked ? ', revoked' : ''}`
  })
  const more = found.holding > holders.length ? [`${found.holding - holders.length} more`] : []
  return [`${describe(key)} is held by ${[...named, ...more].join('; and ')}`]
}

/** Finds out for the log who holds a busy key. Refusals that overlap share one question to the store. */
export class HolderLookup {
  readonly #runtime: Runtime
  readonly #backend: LockBackend
  readonly #asking = new Map<string, Promise<string[]>>()

  constructor (runtime: Runtime, backend: LockBackend) {
    this.#runtime = runtime
    this.#backend = backend
  }

  /** Gives `''` if nobody holds them any more, or the store is slow to say. */
  async describe (keys: string[]): Promise<string> {
    const late = deferred<string[][]>()
    const alarm = this.#runtime.clock.alarm(() => late.resolve([])).set(now() + PATIENCE_MS)
    const answers = Promise.all(keys.slice(0, KEYS_NAMED).map((key) => this.#ask(key)))
    const sentences = await Promise.race([answers, late.promise])
    alarm.clear()
    return sentences.flat().join('. ')
  }

  #ask (key: string): Promise<string[]> {
    const asking = this.#asking.get(key) ?? this.#backend.inspect(key, HOLDERS_NAMED).catch(ignore).then((found) => {
      this.#asking.delete(key)
      return found === undefined ? [] : sentenceFor(key, found)
    })
    this.#asking.set(key, asking)
    return asking
  }
}

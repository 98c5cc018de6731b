import { ignore } from '../common/promises.js'
import { telemetry } from '../common/telemetry.js'
import { backOff } from '../runtime/back-off.js'
import type { Alarm, Clock } from '../runtime/clock.js'
import { Job } from '../runtime/job.js'
import type { Runtime } from '../runtime/runtime.js'
import { now } from '../runtime/time.js'
import type { News, QueueBackend } from './backend.js'

/** News is overtaken by no more than this. If it still seems older, the store's clock has gone back. */
const OVERTAKING_MS = 30_000

/** Makes a queue move by itself. Nothing happens in the store between operations, so this calls `tick` when it must. */
export class Ticker {
  readonly #name: string
  readonly #remindAfter: number
  /** Rings when a hold, a task or an idle turn is due to end. */
  readonly #due: Alarm
  /** Rings while a ready turn's task has not started, since an idle worker that missed the news would never ask. */
  readonly #reminder: Alarm
  /** The `at` of the newest news, and when that came. */
  #newest = { at: 0, cameAt: 0 }

  constructor (clock: Clock, backend: QueueBackend, name: string, remindAfter: number) {
    const tick = (alarm: Alarm): void => {
      alarm.clear()
      backend.tick().catch(ignore)
    }
    this.#name = name
    this.#remindAfter = remindAfter
    this.#due = clock.alarm(() => tick(this.#due))
    this.#reminder = clock.alarm(() => tick(this.#reminder))
  }

  /** Replies and messages overtake each other, so older news may bring a tick forward but never puts one off. */
  plan (news: News): void {
    const dueAt = now() + (news.dueIn ?? Infinity)
    const isNewest = Number(news.at) >= this.#newest.at || now() - this.#newest.cameAt > OVERTAKING_MS
    if (isNewest || dueAt < this.#due.at) this.#due.set(dueAt)
    if (isNewest) {
      this.#newest = { at: Number(news.at), cameAt: now() }
      telemetry?.lineLength(this.#name, news.waiting)
    }
    if (news.startable || news.cleanable) this.#reminder.set(Math.min(this.#reminder.at, now() + this.#remindAfter))
    else if (isNewest) this.#reminder.clear()
  }
}

const FIRST_DELAY_MS = 250
const LONGEST_DELAY_MS = 2000

/**
 * Gives the function to call when news of a queue may have been missed. It has `read` called a moment later. Any number
 * of such gaps share one read, and the delay doubles for as long as they keep coming. `read` must not reject.
 */
export function catchingUp (runtime: Runtime, read: () => Promise<void>): () => void {
  let failures = 0
  /** This is `Infinity` during a read, so that a gap then counts as a failure. */
  let lastEnded = -Infinity
  let delay = 0
  const job = new Job(runtime, async () => {
    lastEnded = Infinity
    await read()
    lastEnded = now()
    if (job.isDue) job.restUntil(lastEnded + delay)
  })
  return () => {
    if (job.isDue) return
    failures = now() - lastEnded > LONGEST_DELAY_MS ? 0 : failures + 1
    delay = backOff(failures, FIRST_DELAY_MS, LONGEST_DELAY_MS)
    job.runBy(now() + delay)
  }
}

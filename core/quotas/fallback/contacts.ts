import { ignore, nextPass } from '../../common/promises.js'
import { Job } from '../../runtime/job.js'
import type { Runtime } from '../../runtime/runtime.js'
import { now } from '../../runtime/time.js'
import type { QuotaBackend } from '../backend.js'

/** A server that takes longer than this over a call counts as silent. The rest of a second is for deciding alone. */
const PATIENCE_MS = 700

/** This last part of that time starts only when the rest is seen to be over, so a stall of this process leaves it. */
const LAST_PART_MS = 200

/** How soon a server is asked again after it has refused a call. */
const PROBE_AGAIN_MS = 500

/** What a call is interrupted with when it is to be decided in the other place. */
export const CHANGE_SIDES = Symbol('change sides')

/** What this instance knows of one server: whether it is worth waiting for. */
export class Contact {
  /** The key that the server is probed with. */
  key: string
  readonly #runtime: Runtime
  readonly #probe: Job
  #silence = new AbortController()
  #answer = new AbortController()

  constructor (runtime: Runtime, key: string, ask: (key: string) => Promise<unknown>, onAnswer: () => void) {
    this.key = key
    this.#runtime = runtime
    this.#probe = new Job(runtime, async () => {
      const askedAt = now()
      if (!await ask(this.key).then(() => true, () => false)) return this.probeSoon()
      // An answer that has waited through an outage says nothing of how fast the server is now.
      if (now() - askedAt > PATIENCE_MS) return this.#probe.runBy(now())
      if (this.isSilent) this.#silence = new AbortController()
      this.#answer.abort(CHANGE_SIDES)
      this.#answer = new AbortController()
      onAnswer()
    })
  }

  get isSilent (): boolean {
    return this.#silence.signal.aborted
  }

  /** Aborts when the server is found silent. */
  get onSilence (): AbortSignal {
    return this.#silence.signal
  }

  /** Aborts when the server next answers a probe. */
  get onAnswer (): AbortSignal {
    return this.#answer.signal
  }

  /** Takes the server for silent unless `call` settles in time. */
  watch (call: Promise<unknown>): void {
    const { clock } = this.#runtime
    let settled = false
    const giveUp = (): void => {
      if (settled) return
      this.#silence.abort(CHANGE_SIDES)
      this.#probe.runBy(now())
    }
    let alarm = clock.alarm(() => {
      // The answer may have come while this process was busy, so pending I/O is read first.
      alarm = clock.alarm(() => void nextPass().then(giveUp)).set(now() + LAST_PART_MS)
    }).set(now() + PATIENCE_MS - LAST_PART_MS)
    call.catch(ignore).finally(() => {
      settled = true
      alarm.clear()
    })
  }

  probeSoon (): void {
    this.#probe.runBy(now() + PROBE_AGAIN_MS)
  }
}

/** Gives the function that finds the contact for a key's server. `onAnswer` hears of each probe that is answered. */
export function contactsOf (runtime: Runtime, backend: QuotaBackend, onAnswer: () => void): (key: string) => Contact {
  const contacts = new WeakMap<object, Contact>()
  return (key) => {
    const server = backend.serverOf(key)
    const contact = contacts.get(server) ?? new Contact(runtime, key, (probed) => backend.inspect(probed), onAnswer)
    contacts.set(server, contact)
    contact.key = key
    return contact
  }
}

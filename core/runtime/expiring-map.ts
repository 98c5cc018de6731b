import { type Alarm, type Clock, now } from './clock.js'

/** The memory store's time: what `now` is in Lua. */
export function memoryTime (): number {
  return Math.floor(now())
}

let lastFence = 0

/** Above every earlier fence of this process and, being at least the time in microseconds, of its predecessors. */
export function nextFence (): number {
  return lastFence = Math.max(lastFence + 1, Date.now() * 1000)
}

/** A map whose entries go away by themselves, as Redis keys do. */
export class ExpiringMap<Value> {
  readonly #entries = new Map<string, { value: Value, alarm: Alarm }>()
  readonly #clock: Clock

  constructor (clock: Clock) {
    this.#clock = clock
  }

  get (key: string): Value | undefined {
    const entry = this.#entries.get(key)
    return entry !== undefined && entry.alarm.at > now() ? entry.value : undefined
  }

  set (key: string, value: Value, expiresAt: number): void {
    const alarm = this.#entries.get(key)?.alarm ?? this.#clock.alarm(() => this.#entries.delete(key))
    this.#entries.set(key, { value, alarm: alarm.set(expiresAt) })
  }

  delete (key: string): void {
    this.#entries.get(key)?.alarm.clear()
    this.#entries.delete(key)
  }
}

// What must hold on one backend, whatever the other does.
import assert from 'node:assert/strict'
import type { Change, Rules, Task, TurnName } from '../../../core/title-queue/backend.js'

interface Turn extends TurnName {
  arrival: number
  capacity: number
  needsTask: boolean
  priority: number
  holds: boolean
  unit?: string
  serial: string
  stopTimeout: number
  /** From the grant on. */
  fence?: number
  expiresAt?: number
}

/** The work of a holder whose hold has ended, which may go on until `until`. */
type Work = Turn & { until: number }

const keyOf = ({ titleId, who }: TurnName): string => `${titleId}/${who}`

/** How often each thing worth testing has happened, in all sequences together. */
export const seen = new Map<string, number>()
export const count = (event: string): void => void seen.set(event, (seen.get(event) ?? 0) + 1)

/** Follows a queue by its changes and its tasks alone. */
export class Audit {
  readonly #rules: Rules | undefined
  readonly #turns = new Map<string, Turn>()
  /** Who has used each unit since it was last cleaned, and its latest task. */
  readonly #usedBy = new Map<string, Turn | undefined>()
  readonly #latest = new Map<string, { task: Task, usedBy: Turn | undefined }>()
  /** For each consumer, the number of the last event that it has handled or was told that it missed. */
  readonly #cursors = new Map<string, number>()
  readonly #stopping: Work[] = []
  readonly #changes: Change[] = []
  #lastFence = 0

  constructor (rules: Rules | undefined) {
    this.#rules = rules
  }

  /** Gives one of the holders whose work has yet to stop, and takes that work to have stopped. */
  takeWork (pick: number): Work | undefined {
    const [work] = this.#stopping.splice(-1 - pick % Math.max(1, this.#stopping.length), 1)
    if (work !== undefined) count('work stopped')
    return work
  }

  onStart (task: Task, time: number): void {
    const follows = (work: Work): boolean => task.who === `\t${work.fence}`
    this.#assertStopped(time, (work) => follows(work) || (task.unit !== undefined && work.unit === task.unit))
    if (task.unit === undefined) return
    this.#latest.set(task.unit, { task, usedBy: this.#usedBy.get(task.unit) })
    assert(![...this.#turns.values()].some(({ unit }) => unit === task.unit), 'a task ran on a unit that is held')
    if (task.cleansAfter === undefined) this.#use(task.unit, this.#turns.get(keyOf(task)))
  }

  /** Comes before the changes that the outcome makes. */
  onFinish (task: Task, outcome: string): void {
    const latest = this.#latest.get(task.unit)
    if (latest?.task !== task) return
    if (outcome === 'unstarted' && task.cleansAfter === undefined) this.#usedBy.set(task.unit, latest.usedBy)
    if (outcome !== 'done' || task.cleansAfter === undefined) return
    this.#usedBy.delete(task.unit)
    count('unit cleaned')
  }

  /** `request` is the call that made the changes, if it was a request that was not refused. */
  onChanges (changes: Change[], request): void {
    for (const change of changes) {
      const key = keyOf(change)
      this.#changes.push(change)
      if (change.type === 'queued') {
        const { name, settings, serial } = request
        this.#turns.set(key, { ...name, ...settings, serial, arrival: this.#changes.length, holds: false })
      }
      if (change.type === 'ended') this.#onEnd(this.#turns.get(key), change)
      if (change.type !== 'granted') continue
      const turn = this.#turns.get(key) ?? assert.fail('a turn was granted without a request')
      if (request !== undefined && keyOf(request.name) === key) this.#raise(request)
      this.#onGrant(turn, change)
    }
    if (request !== undefined) this.#raise(request)
  }

  onDelivery (consumer: string, handled: number | undefined, { events = [], missed }): void {
    const cursor = Math.max(handled ?? 0, this.#cursors.get(consumer) ?? 0)
    const first = events[0]?.number ?? this.#changes.length + 1
    if (this.#cursors.has(consumer)) assert.equal(first, cursor + missed + 1, 'a consumer got the wrong event next')
    this.#cursors.set(consumer, first - 1)
    for (const [i, { type, who, titleId, number }] of events.entries()) {
      const change = this.#changes[first - 1 + i]
      assert.deepEqual([number, type, who, titleId], [first + i, change.type, change.who, change.titleId])
    }
    if (this.#changes.length - first >= this.#rules.maxHistory) count('events kept for a consumer')
    if (missed > 0) count('events missed')
    if (handled !== undefined) count('events handled')
  }

  #raise ({ name, settings }): void {
    const turn = this.#turns.get(keyOf(name))
    if (turn === undefined) return
    turn.priority = Math.max(turn.priority, settings.priority)
    turn.stopTimeout = Math.max(turn.stopTimeout, settings.stopTimeout)
  }

  /** A hold that has expired ended no sooner than its grant said, even if it was extended. */
  #onEnd (turn: Turn, { at, reason }: Change): void {
    this.#turns.delete(keyOf(turn))
    const endedAt = reason === 'expired' ? turn.expiresAt : Math.min(at, turn.expiresAt)
    if (turn.holds && turn.stopTimeout > 0) this.#stopping.push({ ...turn, until: endedAt + turn.stopTimeout })
  }

  #assertStopped (time: number, concerns: (work: Work) => boolean): void {
    for (const work of this.#stopping.filter(concerns)) {
      assert(time >= work.until, 'a seat passed on while its last holder was stopping')
      count('stop timed out')
    }
  }

  #use (unit: string, turn: Turn): void {
    if (!this.#rules.cleanup) return
    assert((this.#usedBy.get(unit) ?? turn) === turn, `the unit "${unit}" was handed out dirty`)
    this.#usedBy.set(unit, turn)
  }

  #onGrant (turn: Turn, { unit, fence, at, expiresAt }: Change): void {
    const all = [...this.#turns.values()]
    const line = all.filter(({ titleId }) => titleId === turn.titleId)
    if (unit !== undefined) {
      assert(all.every((other) => other.unit !== unit), `the unit "${unit}" has two holders`)
      this.#assertStopped(at, (work) => work.unit === unit)
      this.#use(unit, turn)
    }
    Object.assign(turn, { holds: true, unit, fence: Number(fence), expiresAt })
    assert(Number(fence) > this.#lastFence, 'a fence did not rise')
    this.#lastFence = Number(fence)

    // Each turn carries its own capacity, and the holder that was admitted last had to find room within its own.
    const holders = line.filter(({ holds }) => holds)
    assert(this.#rules || holders.some(({ capacity }) => holders.length <= capacity), 'a title has too many holders')

    // A turn that needs no task is granted as it leaves the line, so those show the order.
    for (const other of turn.needsTask ? [] : line.filter(({ holds, needsTask }) => !holds && !needsTask)) {
      assert((turn.priority - other.priority || other.arrival - turn.arrival) > 0, 'a turn was overtaken')
      if (other.arrival < turn.arrival) count('passed by priority')
    }
  }
}

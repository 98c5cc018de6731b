import { Command } from 'ioredis'
import { ignore } from '../../../common/promises.js'
import { backOff } from '../../../runtime/back-off.js'
import type { Runtime } from '../../../runtime/runtime.js'
import { now } from '../../../runtime/time.js'
import type { BatchInFlight } from '../batches/batch-in-flight.js'
import type { Receipt } from '../batches/receipts.js'
import type { Connection } from '../connection/connection.js'
import { classify, withoutSecrets } from '../errors.js'
import type { Tag } from '../keyspace.js'
import type { Primaries, Primary, ServerInfo } from './primaries.js'
import { ReplicaWatch } from './replica-watch.js'
import { TOUCH, type Verdict, WaitConnection } from './wait-connection.js'

/** How many replicas must confirm a write. `'auto'` is one, for as long as one keeps up. */
export type ReplicasSetting = number | 'auto'

const LONGEST_WAIT_MS = 2000
const RETRY_MS = 20
/** The longest pause between two tries of a connection for WAIT that does not work. */
const LONGEST_PAUSE_MS = 5000

/**
 * Holds back the results that callers rely on until replicas have them. With a number, nothing else will do. With
 * `'auto'`, a call that cannot wait any longer gets its result if the primary still answers and has the write.
 *
 * Only the caller waits, so a queue's `check` can show a turn that a failover could still lose. After a long outage, an
 * unconfirmed use of a quota may stay counted, and an unconfirmed turn may stay in line until it goes idle.
 */
export class Replicas {
  readonly #connection: Connection
  readonly #primaries: Primaries
  readonly #runtime: Runtime
  readonly #setting: ReplicasSetting
  readonly #storeTimeout: number
  /**
   * This is shorter than any call's share of `storeTimeout`, so that the first call to wait in vain ends the waiting.
   */
  readonly #longestWait: number
  readonly #watches = new WeakMap<Primary, ReplicaWatch>()
  /**
   * The connection for WAIT to each primary. It is kept with the primary's socket at the time, since a new socket may
   * lead to another server.
   */
  readonly #sides = new Map<Primary, { side: WaitConnection, socket: object | undefined }>()
  readonly #probed = new Set<Primary>()
  #hasSeenReplica = false
  #closed = false

  constructor (
    connection: Connection, primaries: Primaries, runtime: Runtime, setting: ReplicasSetting, storeTimeout: number
  ) {
    this.#connection = connection
    this.#primaries = primaries
    this.#runtime = runtime
    this.#setting = setting
    this.#storeTimeout = storeTimeout
    this.#longestWait = Math.min(LONGEST_WAIT_MS, Math.ceil(0.4 * storeTimeout))
    if (setting === 'auto') primaries.onInfo((primary, info, before) => this.#onInfo(primary, info, before))
  }

  /** Whether a set number of replicas must confirm, however long that takes. */
  get strict (): boolean {
    return this.#setting !== 'auto' && this.#setting > 0
  }

  /** Whether writes are meant to outlast a failover. It stays true after one that has left no replica. */
  get inUse (): boolean {
    return this.strict || this.#hasSeenReplica
  }

  /** Whether the results that have come from the primary of `tag` must go through `confirm`. */
  mustConfirm (tag: Tag): boolean {
    if (this.#setting !== 'auto') return this.strict
    const primary = this.#primaries.of(tag)
    return primary?.isKnown !== true || (this.#hasSeenReplica && this.#watchOf(primary).waits)
  }

  /** Gives the callers of `flight` their results. It ends early if a failover has lost those, and never rejects. */
  async confirm (flight: BatchInFlight, receipt: Receipt): Promise<void> {
    const { tag } = flight.batch
    const since = now()
    let asking: Promise<Verdict> | undefined
    while (flight.state === 'confirming' && !this.#closed) {
      const time = now()
      const patientUntil = this.mustConfirm(tag) ? flight.patientUntil : -Infinity
      if (time >= patientUntil) {
        const found = await this.#primaryHas(receipt).catch(() => this.#pause(RETRY_MS))
        if (found === false) return
        if (found === true) flight.confirm(patientUntil === -Infinity ? Infinity : time)
        continue
      }
      asking ??= this.#ask(tag, receipt, this.strict ? flight.answerBy : since + this.#longestWait)
      const verdict = await this.#unlessLaterThan(patientUntil, asking)
      if (verdict === 'lost') return
      if (verdict === 'confirmed') flight.confirm(Infinity)
      if (verdict === 'behind') asking = undefined
    }
  }

  /** Sentences for `health()`. `waitRefusal` is what a primary has said to WAIT, if it refuses that. */
  problems (waitRefusal: string | undefined): string[] {
    const setting = this.#setting
    if (setting === 0) return []
    if (waitRefusal !== undefined) return [this.describeWaitRefusal(waitRefusal)]
    const primaries = this.#primaries.all()
    if (setting !== 'auto') {
      const counts = primaries.flatMap(({ info }) => info === undefined || info.refusal ? [] : info.replicas)
      const fewest = Math.min(...counts)
      if (fewest >= setting) return []
      return [`Option "replicas" is ${setting}, but a primary has ${fewest}, so nothing can be granted there.`]
    }
    const refusal = primaries.find(({ info }) => info?.refusal)?.info?.refusal
    if (refusal === undefined) return [...new Set(primaries.flatMap((one) => this.#watchOf(one).problem ?? []))]
    return [`Redis refuses INFO (${refusal}), so calls do not wait for a replica, and a failover can lose the last `
      + 'writes. Allow that command, or set "replicas" to a number.']
  }

  describeWaitRefusal (refusal: string): string {
    return this.strict
      ? `Option "replicas" needs WAIT, which Redis refuses (${refusal}). Allow that command, or leave the option out.`
      : `Redis refuses WAIT (${refusal}), so calls do not wait for a replica, and a failover can lose the last writes. `
        + 'Allow that command, or accept the loss with `replicas: 0`.'
  }

  close (): void {
    this.#closed = true
    for (const { side } of this.#sides.values()) side.close()
  }

  #onInfo (primary: Primary, info: ServerInfo, before: ServerInfo | undefined): void {
    this.#hasSeenReplica ||= info.replicas > 0
    this.#watchOf(primary).onInfo(info, before)
  }

  #watchOf (primary: Primary): ReplicaWatch {
    let watch = this.#watches.get(primary)
    if (watch === undefined) {
      this.#watches.set(primary, watch = new ReplicaWatch(primary, this.#runtime.log, this.#longestWait))
    }
    return watch
  }

  /** Asks the replicas once. Whatever keeps this from getting an answer counts as `behind`. */
  async #ask (tag: Tag, receipt: Receipt, until: number): Promise<Verdict> {
    const primary = this.#primaries.of(tag)
    if (primary === undefined || (!this.strict && !primary.isKnown)) {
      if (this.#connection.client.status === 'ready') primary?.refresh()
      return this.#pause(RETRY_MS).then(() => 'behind')
    }
    const { socket } = primary
    let why = `none has confirmed a write within ${this.#longestWait} ms`
    let refused = false
    try {
      const verdict = await this.#sideOf(primary, tag).confirm(receipt, 2 * this.#storeTimeout, until)
      if (verdict !== 'behind') return verdict
    } catch (error) {
      why = `the connection for WAIT has failed: ${withoutSecrets(error).message.trim()}`
      refused = classify(error) === 'refused'
    }
    // A primary that is away says nothing about its replica.
    const isSame = primary.isKnown && primary.isConnected && primary.socket === socket
    if (this.strict || !isSame || (!refused && now() < until - RETRY_MS)) await this.#pause(RETRY_MS)
    else void this.#giveUpUntilCaughtUp(primary, tag, why)
    return 'behind'
  }

  /** Calls wait again once a replica has confirmed a new write in time. */
  async #giveUpUntilCaughtUp (primary: Primary, tag: Tag, why: string): Promise<void> {
    const watch = this.#watchOf(primary)
    watch.giveUp(why)
    if (this.#probed.has(primary)) return
    this.#probed.add(primary)
    const key = `${tag.prefix}probe`
    for (let failures = 0; watch.lagging && !this.#closed;) {
      // If the tag has moved, the next call to this primary finds out anew.
      const verdict = this.#primaries.of(tag) === primary
        ? await this.#sideOf(primary, tag).probe(key, now() + this.#longestWait).catch(ignore)
        : 'confirmed'
      if (verdict === 'confirmed') {
        watch.onCaughtUp()
      } else {
        await this.#pause(verdict === undefined ? backOff(failures++, RETRY_MS, LONGEST_PAUSE_MS) : RETRY_MS)
        if (!this.#closed) primary.refresh()
      }
    }
    this.#probed.delete(primary)
  }

  /** Gives the connection for WAIT. `primary` must be the one that has `tag`. */
  #sideOf (primary: Primary, tag: Tag): WaitConnection {
    const { socket } = primary
    const open = this.#sides.get(primary)
    if (open !== undefined && !open.side.closed && open.socket === socket) return open.side
    open?.side.close()
    for (const [other, { side }] of this.#sides) if (side.closed) this.#sides.delete(other)
    const model = this.#connection.primaryOf(tag.prefix)
    if (model === undefined) throw new Error('the Cluster has no known primary')
    const side = new WaitConnection(model, this.#setting === 'auto' ? 1 : this.#setting, this.#storeTimeout)
    this.#sides.set(primary, { side, socket })
    return side
  }

  /** Asks on the main connection, where no WAIT is in the way. It writes, so a server that was demoted refuses. */
  async #primaryHas ({ key, number }: Receipt): Promise<boolean> {
    const connection = this.#connection
    if (connection.client.status !== 'ready') throw connection.whyNotReady
    const command = new Command('eval', [TOUCH, 1, key, number, 2 * this.#storeTimeout])
    return Number(await connection.send(command, command.promise)) === 1
  }

  #pause (ms: number): Promise<undefined> {
    return new Promise((resolve) => this.#runtime.clock.alarm(() => resolve(undefined)).set(now() + ms))
  }

  #unlessLaterThan<T> (time: number, answer: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve) => {
      const alarm = this.#runtime.clock.alarm(() => resolve(undefined)).set(time)
      void answer.then(resolve).finally(() => alarm.clear())
    })
  }
}

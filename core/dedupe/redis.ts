import { StoreUnavailable } from '../common/errors.js'
import { now } from '../runtime/time.js'
import type { Page, Search } from '../store/pages.js'
import type { UndoCall } from '../store/redis/call.js'
import type { Primary } from '../store/redis/durability/primaries.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { keyIn, type Tag } from '../store/redis/keyspace.js'
import { type Argument, type Operation, rarely, Script } from '../store/redis/script.js'
import type { Room } from '../store/store.js'
import {
  type ClaimRequest, type ClaimResult, type DedupeBackend, type Expected, NEVER_STARTED, type Report, reportRetryTime,
  type Standing
} from './backend.js'
import { olderKeyOf } from './keys.js'
import lua from './lua.generated.js'

/** An outcome that was too long to come with the reply is given as its length. */
type ClaimReply
  = | true
    | [state: 'running', token: string, fingerprint: string, msLeft: number]
    | [state: 'kept', token: string, fingerprint: string, outcome: string | number | false, isOlder?: true]
    | [state: 'shared', outcome: string | number, age: number]

type InspectReply = [token: string, claimed: boolean, keep: string, expiresAt: string, outcomeStart: string]

const script = new Script([lua.claim, lua.read, lua.renew, lua.commit, lua.report, rarely(lua.operators)])
const isFinal = (reply: ClaimReply): boolean => reply === true || reply[0] !== 'running'
const reading = { idempotent: true, replySize: ([length]: readonly Argument[]): number => Number(length) }

/** The ways to send one of the two claims. The ID's entry is the last key of each. */
function claims (name: string): Record<'fresh' | 'skippable' | 'afterWait', Operation<ClaimReply>> {
  const traits = { durable: isFinal, subject: (keys: readonly string[]) => keys.at(-1) }
  const fresh = script.operation<ClaimReply>(name, { ...traits, priority: 'new' })
  return { fresh, skippable: { ...fresh, skippable: true }, afterWait: script.operation(`${name}AfterWait`, traits) }
}

const claim = claims('claim')
const claimOrOlder = claims('claimOrOlder')
const readKept = script.operation<string | false>('readKept', reading)
const readShared = script.operation<string | false>('readShared', reading)
const renew = script.operation<boolean>('renew', { priority: 'renewal', durable: (renewed) => renewed })
const commit = script.operation<boolean>('commit', { durable: (committed) => committed })
const report = script.operation<boolean>('report', { durable: (awaited) => !awaited })
const forget = script.operation<boolean>('forget', { durable: (dropped) => dropped })
const inspect = script.operation<InspectReply | false>('inspect', { priority: 'new', idempotent: true })
const resolve = script.operation<boolean>('resolve', { durable: (resolved) => resolved })

const SPACE = 'dedupe'
const OUTCOME_SPACE = 'dedupe-outcome'

function reportKeys (tag: Tag, key: string, token: string): string[] {
  return [keyIn(tag, SPACE, key), keyIn(tag, OUTCOME_SPACE, token)]
}

function reportArgs (token: string, { outcome, keep, ended, linger }: Report): Argument[] {
  return [token, outcome, keep !== false && String(keep), ended, linger]
}

export class RedisDedupe implements DedupeBackend {
  readonly #redis: RedisEngine

  constructor (redis: RedisEngine) {
    this.#redis = redis
  }

  async claim (key: string, request: ClaimRequest): Promise<ClaimResult> {
    const { awaitedToken, ttl, keep, olderRecord } = request
    const olderKey = olderKeyOf(key)
    const tag = this.#redis.keyspace.tagOf(olderKey)
    const entry = keyIn(tag, SPACE, key)
    // Usually this is `claim.fresh`. The other forms are for a caller who has waited, or a route with constraints.
    const { fresh, skippable, afterWait } = olderRecord === undefined ? claim : claimOrOlder
    const operation = awaitedToken !== undefined ? afterWait : request.skippable ? skippable : fresh
    const older = olderRecord === undefined ? [] : [keyIn(tag, SPACE, olderKey)]
    const shared = awaitedToken === undefined ? [] : [keyIn(tag, OUTCOME_SPACE, awaitedToken)]
    const undo = (): UndoCall => ({
      operation: report,
      keys: reportKeys(tag, key, request.token),
      args: reportArgs(request.token, NEVER_STARTED),
      forMs: reportRetryTime(request)
    })
    for (;;) {
      const args = [request.token, request.fingerprint, String(ttl + keep), String(keep), request.watch]
      if (olderRecord !== undefined) args.unshift(olderRecord === 'own')
      const reply = await this.#redis.call(operation, tag, [...shared, ...older, entry], args, undo, ttl, request.party)
      if (reply === true) return { state: 'claimed' }
      if (reply[0] === 'running') {
        const [state, token, fingerprint, msLeft] = reply
        return { state, token, fingerprint, lapsesAt: now() + msLeft }
      }

      if (reply[0] === 'kept') {
        const [state, token, fingerprint, inline, isOlder] = reply
        if (inline === false) return { state, fingerprint, outcome: undefined }
        const outcome = typeof inline === 'string'
          ? inline
          : await this.#redis.call(readKept, tag, isOlder ? older : [entry], [inline, token])
        if (outcome !== false) return { state, fingerprint, outcome }
      } else {
        const [state, inline, age] = reply
        const at = now() - age
        const outcome = typeof inline === 'string' ? inline : await this.#redis.call(readShared, tag, shared, [inline])
        if (outcome !== false) return { state, outcome, at }
      }
      // A long outcome went away before it was fetched, so the ID's state has changed and is asked for again.
    }
  }

  renew (key: string, token: string, ttl: number, timeLeft: number): Promise<boolean> {
    return this.#callOn(renew, key, [token, ttl], timeLeft)
  }

  commit (key: string, token: string, keep: number): Promise<boolean> {
    return this.#callOn(commit, key, [token, String(keep)])
  }

  report (key: string, token: string, what: Report): Promise<boolean> {
    const tag = this.#tagOf(key)
    const [keys, args] = [reportKeys(tag, key, token), reportArgs(token, what)]
    return this.#redis.call(report, tag, keys, args, undefined, Infinity, what.party)
  }

  forget (key: string, expected: Expected): Promise<boolean> {
    return this.#callOn(forget, key, [expected.unknown, expected.token ?? false])
  }

  async inspect (key: string): Promise<Standing | false> {
    const reply = await this.#callOn(inspect, key, []).catch((error: Error) => {
      if (!String(error.cause).includes('GETRANGE is refused')) throw error
      const message = 'Looking at an ID needs the command GETRANGE, which Redis refuses. Add +getrange to the ACL.'
      throw new StoreUnavailable(message, { cause: error.cause })
    })
    if (reply === false) return false
    const [token, claimed, keep, ends, outcomeStart] = reply
    return { token, claimed, claimedUntil: Number(ends) - Number(keep), expiresAt: Number(ends), outcomeStart }
  }

  list<Item> (search: Search<Item>): Promise<Page<Item>> {
    return this.#redis.scanner.page([SPACE], search)
  }

  resolve (key: string, expected: Expected, token: string, outcome: string): Promise<boolean> {
    return this.#callOn(resolve, key, [expected.unknown, expected.token ?? false, token, outcome])
  }

  roomFor (key: string): Room | undefined {
    return this.#primaryOf(key)?.info?.room
  }

  async measureRoom (key: string): Promise<unknown> {
    return this.#primaryOf(key)?.read()
  }

  /** Only on a Cluster does the primary depend on the key, which takes time to hash. */
  #primaryOf (key: string): Primary | undefined {
    return this.#redis.primaries.of(this.#tagOf(this.#redis.connection.isCluster ? key : ''))
  }

  /** A key has the tag of the same key without constraints, so that one call can look at both. */
  #tagOf (key: string): Tag {
    return this.#redis.keyspace.tagOf(olderKeyOf(key))
  }

  #callOn<Reply> (
    operation: Operation<Reply>, key: string, args: readonly Argument[], timeLeft?: number
  ): Promise<Reply> {
    const tag = this.#tagOf(key)
    return this.#redis.call(operation, tag, [keyIn(tag, SPACE, key)], args, undefined, timeLeft)
  }
}

// One app process. It runs the workloads, and answers its parent's requests.
import { moveClock } from './wrong-clock.js'
import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import Fastify from 'fastify'
import { Cluster } from 'ioredis'
import coordination, { redlockPlugin } from '../../../index.js'
import { Channel } from '../channel.js'
import { openHistory, time } from '../history.js'
import { Random } from '../random.js'
import { commitWorkloads, retryLast } from './commit-workloads.js'
import type { AppSettings, Context, Workload } from './context.js'
import { dedupeWorkloads } from './dedupe-workloads.js'
import { flood } from './flood.js'
import { handleWorkloads } from './handle-workloads.js'
import { Lab } from './lab-workloads.js'
import { exclusiveWorkloads, holdIfFree, lineWorkloads } from './lock-workloads.js'
import { naiveLock } from './naive-lock.js'
import { quotaWorkloads } from './quota-workloads.js'
import { revokeWorkloads } from './revoke-workloads.js'
import { followTurn, queueOptions, titleWorkloads } from './title-workloads.js'

const EXPECTED = /^FST_COORD_LOCK_LOST$|^(Abort|Timeout)Error$/
const PAUSE_MS = 30

const { name, seed, folder, ttl, wiring, harmless }: AppSettings = JSON.parse(process.env.SETTINGS)
const random = new Random(seed)
const record = openHistory(folder, name)
const stop = new AbortController()
setMaxListeners(0, stop.signal)
const onLog = (line: string): void => {
  if (JSON.parse(line).loss === 'lapsed') record({ type: 'surprise', what: line, at: time() })
}
const app = Fastify({ logger: harmless && { level: 'warn', stream: { write: onLog } } })
const storeTimeout = ttl * 0.8

let workloads: Record<string, Workload> = exclusiveWorkloads
let locks: Context['locks']
let lab: Lab | undefined
if (wiring.naive !== undefined) {
  locks = naiveLock(wiring.naive, ttl)
} else if (wiring.redlock !== undefined) {
  await app.register(redlockPlugin, { servers: wiring.redlock, ttl, storeTimeout })
  locks = app.redlock
} else {
  await app.register(coordination, {
    redis: wiring.cluster === undefined
      ? wiring.redis
      : new Cluster(wiring.cluster.nodes, { natMap: wiring.cluster.natMap }).on('error', () => {}),
    replicas: wiring.replicas,
    storeTimeout,
    locks: { ttl },
    dedupe: { ttl },
    titleQueue: queueOptions({ ttl, random, record })
  })
  locks = app.locks
  // A grant waits for a replica for a quarter of this time, and that must outlast the cut before a failover.
  const hasReplicas = wiring.cluster !== undefined || wiring.redis.sentinels !== undefined
  const holderIdleTimeout = hasReplicas && wiring.replicas === undefined && !harmless ? ttl : ttl / 4
  lab = new Lab({ app, ttl, random, record }, holderIdleTimeout)
  workloads = {
    ...workloads, ...lineWorkloads, ...handleWorkloads, ...dedupeWorkloads, ...commitWorkloads, ...quotaWorkloads,
    ...titleWorkloads, ...lab.workloads, ...revokeWorkloads
  }
}
await app.ready()

let named = 0
let operations = 0
/** When each workload last completed an operation. */
const progress = new Map<string, number>()
const context: Context = {
  name, app, locks, ttl, random, record,
  stopping: stop.signal,
  unique: () => `${name} ${named++}`,
  lend: (loan) => void parent.call('lend', loan),
  borrow: (age) => parent.call('borrow', age),
  register: (key, fence, value) => parent.call('register', key, fence, value)
}

function recordIfUnexpected (workload: string, error: Error & { code?: string }): void {
  if (error.code === 'FST_COORD_STORE_UNAVAILABLE' && !harmless) return
  if (EXPECTED.test(error.code) || EXPECTED.test(error.name)) return
  record({ type: 'surprise', what: `${workload}: ${error.stack}`, at: time() })
}

async function repeat (workload: string, caller: number): Promise<void> {
  while (!stop.signal.aborted) {
    try {
      await workloads[workload].step(context, caller)
      operations++
      progress.set(workload, time())
    } catch (error) {
      recordIfUnexpected(workload, error)
    }
    // On a grid, so that callers share batches as they do in a busy app.
    await sleep(PAUSE_MS - time() % PAUSE_MS)
  }
}

async function reconnected (): Promise<boolean> {
  return locks.run(context.unique(), () => true, { wait: 0 })
    .then(async () => !app.hasDecorator('coordination') || (await app.coordination.health()).ok, () => false)
}

const parent = new Channel(process, {
  moveClock,

  operations: () => operations,

  /** The extra calls are in the history like any others, so every check applies to them. */
  flood (ms) {
    const others = ['quota', 'named limits', 'at most once', 'manual commit']
      .flatMap((workload) => workloads[workload]?.step ?? [])
    return flood(context, [holdIfFree, ...others], ms, (error) => recordIfUnexpected('flood', error))
  },

  /** Waits until Redis can be reached, and then times how long each workload takes to complete an operation. */
  async recover (fault) {
    while (!await reconnected()) await sleep(10)
    const at = time()
    // Redlock promises no waiter its turn, only that the lock moves.
    const unordered = wiring.redlock !== undefined
    const timed = Object.entries(workloads).filter(([, { slow }]) => slow !== true)
    await Promise.all(timed.map(async ([workload, { oneLine = unordered, ttls }]) => {
      while (!(progress.get(workload) > at) && time() < at + 10 * ttl) await sleep(PAUSE_MS)
      record({
        type: 'recovery',
        fault,
        workload,
        oneLine,
        ttls,
        at,
        resumedAt: progress.get(workload) > at ? progress.get(workload) : undefined
      })
    }))
  },

  async stop () {
    stop.abort()
    await Promise.all(callers)
  },

  /** For the IDs whose work has had no effect. */
  async retry (ids) {
    await Promise.all(ids.map((id) => retryLast(context, id)))
  },

  drainLab: (startedAt) => lab?.drain(startedAt),

  stopConsuming: () => lab?.stopConsuming(),

  /** For the turns of apps that were killed. */
  async follow (turns) {
    await Promise.all(turns.map(({ userId, titleId, askedAt }) => followTurn(context, { userId, titleId }, askedAt)))
  }
})

const callers = Object.entries(workloads).flatMap(([workload, { callers }]) =>
  Array.from({ length: callers }, (_, caller) => repeat(workload, caller))
)
await parent.call('ready')

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { unlessAborted } from '../../core/common/promises.js'
import { bundleApp } from '../support/bundle.js'
import { startProxy } from '../support/proxy.js'
import { type Loan, PATIENT_TTLS } from './app/context.js'
import { check, explain, type Verdict } from './checker.js'
import { faults } from './faults.js'
import { type Event, groupBy, only, openHistory, readHistory, time } from './history.js'
import { Instance } from './instance.js'
import { leftovers } from './leftovers.js'
import { Random } from './random.js'
import { type Deployment, topologies } from './topologies.js'

const APPS = 3
const STEP_LIMIT_MS = 150_000

export interface Plan {
  seed: string
  topology: string
  /** The faults, in order. */
  schedule: string[]
  ttl: number
  /** In place of the topology's own. */
  deploy?: () => Promise<Deployment>
  /** How long each fault lasts, in `ttl`s. Default: random, up to 1.5. */
  faultTtls?: number
  /** Whether the faults must fail no call and lose no lease. Default: false. */
  harmless?: boolean
}

export interface Result extends Verdict {
  history: Event[]
  operations: number
  /** The seed and the slices of history of the first violations; empty if there are none. */
  report: string
}

/** A database that refuses a fence below one that it has seen, on reads too. No fault touches it. */
function fencedRegister (record: (event: Event) => void) {
  const rows = new Map<string, { fence: number, value: number }>()
  return (key: string, fence: number, value: number | null): number | null => {
    const row = rows.get(key) ?? { fence, value: 0 }
    if (fence < row.fence) return null
    rows.set(key, { fence, value: value ?? row.value })
    if (value !== null) record({ type: 'write', key, fence, value, at: time() })
    return row.value
  }
}

/** Carries handles from app to app. */
function loanDesk () {
  const loans: Loan[] = []
  return {
    lend: (loan: Loan): void => void loans.push(loan),
    borrow: (age: number): Loan | null => loans.at(-1 - age) ?? null
  }
}

function idsWithoutEffect (history: Event[]): string[] {
  return groupBy(only(history, 'step'), ({ id }) => id)
    .filter((steps) => steps.every(({ step }) => step !== 'effect'))
    .map(([{ id }]) => id)
}

/** Starts a topology and its apps, injects the faults one after another, lets the work end, and checks the history. */
export async function runRound (plan: Plan): Promise<Result> {
  const { seed, topology, ttl, harmless = false } = plan
  const random = new Random(seed)
  const folder = await mkdtemp(join(tmpdir(), 'coordination-faults-'))
  const record = openHistory(folder, 'harness')
  const services = { register: fencedRegister(record), ...loanDesk() }
  const program = await bundleApp(new URL('app/main.ts', import.meta.url), folder)
  const deployment = await (plan.deploy ?? topologies[topology])()
  const apps: Instance[] = []
  const bounded = <T>(step: Promise<T>): Promise<T> => unlessAborted(step, AbortSignal.timeout(STEP_LIMIT_MS))
  const onAll = <T>(step: (app: Instance) => Promise<T>): Promise<T[]> => bounded(Promise.all(apps.map(step)))
  const startedAt = time()
  let operations = 0
  let doing = 'the start'

  async function inject (fault: string): Promise<void> {
    const victim = random.pick(apps)
    const hit = random.chance(0.25) ? apps : [victim]
    const ms = (plan.faultTtls ?? random.between(0.05, 1.5)) * ttl
    const at = time()
    let until: number | undefined
    const links = hit.flatMap(({ proxies }) => proxies)
    const lossEnded = () => { until = time() }
    const target = await bounded(faults[fault]({ ...deployment, random, victim, hit, links, ms, lossEnded, record }))
    record({ type: 'fault', fault, target: target ?? hit.map(({ name }) => name).join(), at, until: until ?? time() })
  }

  try {
    for (let i = 0; i < APPS; i++) {
      const proxies = await Promise.all(deployment.servers.map(startProxy))
      const settings = { name: `app${i}`, seed, folder, ttl, harmless, wiring: deployment.wire(proxies) }
      apps.push(new Instance({ program, settings, proxies, services, record, clockErrorMs: (i - 1) * 300_000 }))
    }
    await onAll((app) => app.start())
    await sleep(ttl / 2)

    for (const [index, fault] of plan.schedule.entries()) {
      await inject(doing = fault)
      await onAll((app) => app.call('recover', index))
      await sleep(random.between(0.1, 0.3) * ttl)
    }

    doing = 'the end'
    await onAll((app) => app.call('stop'))
    operations = (await onAll((app) => app.operations())).reduce((sum, count) => sum + count)
    const soFar = readHistory(folder)
    const ended = new Set(only(soFar, 'ended').map(({ userId }) => userId))
    await bounded(apps[0].call('follow', only(soFar, 'queued').filter(({ userId }) => !ended.has(userId))))
    await bounded(apps[0].call('retry', idsWithoutEffect(soFar)))
    await bounded(apps[0].call('drainLab', startedAt))
    await onAll((app) => app.call('stopConsuming'))
    for (const key of await leftovers(deployment.servers, 2 * PATIENT_TTLS * ttl))
      record({ type: 'leftover', key, at: time() })
  } catch (error) {
    record({ type: 'surprise', what: `the round broke off at "${doing}": ${error.stack}`, at: time() })
  } finally {
    await Promise.all(apps.map((app) => app.kill()))
    await Promise.all(apps.flatMap(({ proxies }) => proxies.map((proxy) => proxy.stop())))
    await deployment.stop()
  }

  const history = readHistory(folder)
  await rm(folder, { recursive: true })
  const verdict = check(history, topology, ttl)
  const slices = verdict.violations.slice(0, 3).map((violation) => explain(violation, history))
  const report
    = slices.length === 0
      ? ''
      : [`${verdict.violations.length} violations on ${topology}, with seed "${seed}":`, ...slices].join('\n')
  return { ...verdict, history, operations, report }
}

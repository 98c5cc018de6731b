import type { Redis } from 'ioredis'
import { AppProcess } from '../../test/support/processes.js'
import { type RedisServer, startRedis } from '../../test/support/redis.js'
import { figure, table } from '../support/table.js'
import { Worker } from '../support/worker.js'
import { type Figure, NONE, type Result } from '../support/figures.js'

export const FEATURES = ['locks', 'dedupe', 'quotas', 'titles'] as const
export type Feature = typeof FEATURES[number]

export type Scenario = (stage: Stage) => Promise<void>

export interface Row {
  title: string
  scenarios: Record<string, Scenario>
  /** Its scenarios overlap, and start this far apart. Default: each has the machine to itself. */
  staggerMs?: number
}

export interface Workload {
  feature: Feature | `hot ${'quota' | 'refunds' | 'lock' | 'scope'}`
  /** The size of a dedupe outcome. Default: that of its ID. */
  bytes?: number
}

/** What became of the calls of one `offer`. Times count from its start. */
export interface Phase {
  ms: number
  made: number
  served: number
  /** The calls, of any phase, that succeeded in each half of this one. */
  servedInHalves: [number, number]
  firstServedMs: number | null
  /** For each quarter of a second, the latency of each call made in it, or `null` if it did not succeed. */
  latencies: (number | null)[][]
}

/** What an instance has seen since it started. */
export interface Journal {
  phases: Record<string, Phase>
  seconds: Record<string, number>[]
  errors: Record<string, number>
}

export const forEachFeature = (scenario: (stage: Stage, workload: Workload) => Promise<void>): Row['scenarios'] =>
  Object.fromEntries(FEATURES.map((feature) => [feature, (stage: Stage) => scenario(stage, { feature })]))

/** One scenario's own Redis, the processes that it starts, and its figures. */
export class Stage {
  readonly server: RedisServer
  readonly client: Redis
  readonly figures: Figure[] = []
  readonly #detailed: boolean
  readonly #stops: (() => Promise<void>)[] = []

  constructor (server: RedisServer, detailed: boolean) {
    this.server = server
    this.client = server.client()
    this.#detailed = detailed
  }

  /** Starts an instance of the built package, with default options, in a process of its own. */
  async instance (workload: Workload, url: string | false = this.server.url, heapMb?: number): Promise<Worker> {
    const worker = await Worker.start('overload', { ...workload, url }, heapMb)
    this.#stops.push(() => worker.stop())
    return worker
  }

  /** Starts a program of this folder. */
  program (file: string, env: Record<string, string>): AppProcess {
    const program = new AppProcess(new URL(file, import.meta.url), env)
    this.#stops.push(() => program.kill())
    return program
  }

  record (name: string, value: number, target?: Figure['target']): void {
    this.figures.push({ name, value, target })
  }

  /** Prints what helps with tuning, in a run of chosen rows. */
  detail (text: string): void {
    if (this.#detailed) console.log(text)
  }

  /** Waits a while for the instance's open calls, and gives what it has seen. */
  async journalOf (instance: Worker): Promise<Journal> {
    const journal = await instance.call<Journal>('journal')
    const { seconds, errors } = journal
    const lines = seconds.map((second, i) => [i + 1, ...Object.values(second)].map(figure))
    if (seconds[0] !== undefined) this.detail(table(['second', ...Object.keys(seconds[0])], lines, 0))
    for (const [error, count] of Object.entries(errors)) this.detail(`${figure(count).padStart(9)} × ${error}`)
    return journal
  }

  /** Counts the work that ran on `instance` and then failed, or that a fresh instance cannot find in Redis. */
  async lostWork (instance: Worker, workload: Workload): Promise<number> {
    const { kept, failed } = await instance.call<{ kept: number[], failed: number }>('finishedWork')
    const auditor = await this.instance(workload)
    const missing = await auditor.call<number>('countMissing', kept)
    const { errors } = await this.journalOf(auditor)
    const refusals = Object.entries(errors).filter(([error]) => error.includes('STORE_UNAVAILABLE'))
    // Such a refusal loses nothing, since the replay is tried again, but an idle Redis gives no reason for one.
    if (workload.feature === 'dedupe') {
      this.record('replays refused afterwards', refusals.reduce((sum, [, count]) => sum + count, 0), NONE)
    }
    return failed + missing
  }

  async stop (): Promise<void> {
    await Promise.all(this.#stops.map((stop) => stop()))
    await this.server.stop()
  }
}

/** Runs one scenario. If it breaks off, as when its heap runs out, that is a miss and the figures so far remain. */
export async function perform (row: Row, scenario: string, detailed: boolean): Promise<Result> {
  const stage = new Stage(await startRedis(), detailed)
  try {
    await row.scenarios[scenario]?.(stage)
  } catch (error) {
    console.error(`${scenario} broke off: ${String(error)}`)
    stage.record('processes that died or hung', 1, NONE)
  } finally {
    await stage.stop()
  }
  return { scenario, figures: stage.figures }
}

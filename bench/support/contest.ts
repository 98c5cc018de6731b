import type { Redis } from 'ioredis'
import { type Baseline, buildInUse } from './baselines.js'
import { redisCpu } from './cpu.js'
import { nodeProfile, redisProfile } from './profile.js'
import { median, spread } from './statistics.js'
import { figure, table } from './table.js'
import type { Worker } from './worker.js'

const PROFILE_MS = 3000

export interface Bench {
  /** The row that is running. */
  row: string
  url: string
  client: Redis
  quick: boolean
  /** Whether to print a profile of each row. */
  profiling: boolean
  /** With any, ours is sampled beside these and not beside the peers. */
  baselines: Baseline[]
  /** Gets the results of each contest with baselines: ours, and then theirs. */
  onResults (results: [Result, ...Result[]]): void
}

/** One sample's figures by name. `operations` says how much work it did. */
export type Figures = { operations: number } & Record<string, number>

export interface Running {
  workers: [Worker, ...Worker[]]
  sample (ms: number): Promise<Figures>
  /** More figures for each sample, whose CPU must not count. */
  inspect? (): Promise<Record<string, number>>
  close? (): void
}

export interface Contender {
  name: string
  start (): Promise<Running>
}

export interface Result {
  name: string
  samples: Figures[]
}

export interface Plan {
  warmUp: number
  ms: number
  rounds: number
  /** How often to start over in fresh processes, which evens out their luck with the compiler. Default: 1. */
  restarts?: number
}

/** Puts the contenders in order, best first. */
export type Ranking = (results: Result[]) => Result[]

export const valuesOf = ({ samples }: Result, name: string): number[] => samples.map((sample) => sample[name] ?? NaN)
export const lowest
  = (name: string): Ranking =>
    (results) =>
      results.toSorted((a, b) => median(valuesOf(a, name)) - median(valuesOf(b, name)))
export const highest = (name: string): Ranking => (results) => lowest(name)(results).reverse()

/** Takes a sample, and adds the microseconds of CPU for each operation. */
export async function measure ({ client }: Bench, running: Running, ms: number): Promise<Figures> {
  const nodeCpu = async (): Promise<number> =>
    (await Promise.all(running.workers.map((worker) => worker.call<number>('cpu')))).reduce((sum, cpu) => sum + cpu)
  const [nodeBefore, redisBefore] = [await nodeCpu(), await redisCpu(client)]
  const figures = await running.sample(ms)
  const node = (await nodeCpu() - nodeBefore) / figures.operations
  const redis = (await redisCpu(client) - redisBefore) / figures.operations
  return { ...figures, ...await running.inspect?.(), 'Node µs': node, 'Redis µs': redis, 'CPU µs': node + redis }
}

export async function stop (running: Running): Promise<void> {
  running.close?.()
  await Promise.all(running.workers.map((worker) => worker.stop()))
}

/** Prints every figure's median and spread. */
export function show (results: Result[]): void {
  const names = Object.keys(results[0]?.samples[0] ?? {}).filter((name) => name !== 'operations')
  const cell = (values: number[]): string =>
    figure(median(values)) + (values.length > 1 ? ` ±${Math.round(spread(values) * 100 || 0)}%` : '')
  console.log(
    `${table(
      ['', ...names],
      results.map((result) => [result.name, ...names.map((name) => cell(valuesOf(result, name)))])
    )}\n`
  )
}

/** Profiles a contender's first process and Redis during `work`, if the run asks for profiles. */
export async function profile (
  bench: Bench,
  { workers: [worker] }: Running,
  work: () => Promise<Figures>
): Promise<Figures> {
  if (!bench.profiling) return work()
  await bench.client.config('RESETSTAT')
  await worker.call('startProfile')
  const figures = await work()
  const inRedis = await redisProfile(bench.client, figures.operations)
  const inNode = await nodeProfile(`${bench.row}.cpuprofile`, await worker.call('stopProfile'))
  console.log(`${inNode}\n\n${inRedis}\n`)
  return figures
}

/** Tries each peer and setting once, and keeps the best two by each ranking. */
export async function shortlist (
  bench: Bench,
  peers: Contender[],
  { warmUp, ms }: Omit<Plan, 'rounds'>,
  ...rankings: Ranking[]
): Promise<Contender[]> {
  if (bench.baselines.length > 0) return peers
  console.log(`Trying ${peers.length} peers and settings`)
  const results: Result[] = []
  for (const { name, start } of peers) {
    const running = await start()
    await running.sample(warmUp)
    results.push({ name, samples: [await measure(bench, running, ms)] })
    await stop(running)
  }
  show(results)
  const best = new Set(
    rankings.flatMap((rank) =>
      rank(results)
        .slice(0, bench.quick ? 1 : 2)
        .map(({ name }) => name)
    )
  )
  return peers.filter(({ name }) => best.has(name))
}

/** Samples ours beside its rivals. Where baselines stand in for those, the row gets our own result for each rival. */
export async function contest (
  bench: Bench, ours: Contender, rivals: Contender[], plan: Plan
): Promise<[Result, ...Result[]]> {
  if (bench.baselines.length === 0) return sampleInRounds(bench, ours, rivals, plan)
  const builds = bench.baselines.map(({ name, dist }) => ({ name, start: () => buildInUse.run(dist, ours.start) }))
  const results = await sampleInRounds(bench, ours, builds, plan)
  bench.onResults(results)
  return [results[0], ...rivals.map(() => results[0])]
}

/** The order turns round each time, so that drift and noise hit all alike. */
async function sampleInRounds (
  bench: Bench,
  ours: Contender,
  others: Contender[],
  plan: Plan
): Promise<[Result, ...Result[]]> {
  const rounds = bench.quick ? Math.ceil(plan.rounds / 3) : plan.rounds
  const restarts = bench.quick ? 1 : (plan.restarts ?? 1)
  const results: [Result, ...Result[]] = [
    { name: ours.name, samples: [] },
    ...others.map(({ name }) => ({ name, samples: [] }))
  ]

  for (let restart = 1; restart <= restarts; restart++) {
    console.log(
      `Sampling ${results.length} in fresh processes, ${rounds} rounds of ${plan.ms} ms (${restart} of ${restarts})`
    )
    await bench.client.flushall()
    const field = await Promise.all([ours, ...others].map(({ start }) => start()))
    for (const running of restart % 2 ? field : field.toReversed()) await running.sample(plan.warmUp)
    for (let round = 0; round < rounds; round++) {
      for (const running of round % 2 ? field.toReversed() : field)
        results[field.indexOf(running)]?.samples.push(await measure(bench, running, plan.ms))
    }
    const [first] = field
    if (bench.profiling && restart === restarts && first)
      await profile(bench, first, () => measure(bench, first, PROFILE_MS))
    await Promise.all(field.map(stop))
  }
  show(results)
  return results
}

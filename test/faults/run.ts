// `npm run faults`: runs rounds until the targets are reached. docs/internals/fault-testing.md has the arguments.
import { randomInt } from 'node:crypto'
import { parseArgs } from 'node:util'
import { provide, REDIS } from '../../scripts/programs.js'
import { groupBy, only } from './history.js'
import { Random } from './random.js'
import { runRoundApart } from './round-process.js'
import type { Plan } from './round.js'
import { faultsOf } from './table.js'
import { topologies } from './topologies.js'

const TTL = 1000

const defaults = {
  seed: String(randomInt(1e9)),
  faults: '1000',
  each: '20',
  operations: '1000000',
  topology: '',
  lanes: '1',
  minutes: '120'
}
const { values: args } = parseArgs({
  options: Object.fromEntries(
    Object.entries(defaults).map(([name, value]) => [name, { type: 'string', default: value }])
  )
})
const [faults, each, operations, lanes, minutes] = ['faults', 'each', 'operations', 'lanes', 'minutes'].map((name) => {
  if (!/^\d+$/.test(args[name])) throw new Error(`--${name} must be a whole number, not "${args[name]}"`)
  return Number(args[name])
})
const chosen = args.topology === '' ? Object.keys(topologies) : [args.topology]
if (!Object.hasOwn(topologies, chosen[0]))
  throw new Error(`--topology must be one of: ${Object.keys(topologies).join(', ')}`)
process.env.REDIS_SERVER = provide(REDIS)

const kinds = [...new Set(chosen.flatMap((topology) => [...faultsOf(topology).keys()]))]
const total = {
  operations: 0, strikes: [] as string[], losses: [] as string[], violations: 0, flooded: 0, refused: 0, mended: 0
}
const strikesOf = (kind: string): number => total.strikes.filter((fault) => fault === kind).length
const reached = (): boolean =>
  total.operations >= operations && total.strikes.length >= faults && kinds.every((kind) => strikesOf(kind) >= each)

/** Three of each fault that all topologies share, and six of each that only this one can have. */
function planRound (round: number): Plan {
  const seed = `${args.seed} ${round}`
  const topology = chosen[round % chosen.length]
  const isCommon = (fault: string): boolean => faultsOf('single').has(fault) && faultsOf('Cluster').has(fault)
  const schedule = [...faultsOf(topology).keys()].flatMap((fault) => Array(isCommon(fault) ? 3 : 6).fill(fault))
  return { seed, topology, ttl: TTL, schedule: new Random(`${seed} schedule`).shuffle(schedule) }
}

console.log(`Seed ${args.seed}`)
const started = Date.now()
let rounds = 0
await Promise.all(Array.from({ length: lanes }, async () => {
  while ((rounds < chosen.length || !reached()) && Date.now() - started < minutes * 60_000) {
    const plan = planRound(rounds++)
    const result = await runRoundApart(plan)
    total.operations += result.operations
    total.strikes.push(...result.strikes)
    total.losses.push(...result.losses.map(({ promise }) => `${promise} on ${plan.topology}`))
    total.violations += result.violations.length
    total.mended += only(result.history, 'mended').length
    for (const { made, refused } of only(result.history, 'flood')) {
      total.flooded += made
      total.refused += refused
    }
    console.log(
      `${plan.topology}: ${result.operations} operations, `
      + `${result.strikes.length} of ${plan.schedule.length} faults counted, ${result.violations.length} violations`
    )
    if (result.report !== '') console.log(result.report)
  }
}))

console.table(Object.fromEntries(kinds.map((kind) => [kind, { strikes: strikesOf(kind) }])))
console.log(`Under overload the store refused ${total.refused} of ${total.flooded} extra calls`)
console.log(`A torn AOF was mended ${total.mended} times`)
for (const same of groupBy(total.losses, String))
  console.log(`Lost with Redis's data, as the table allows: ${same[0]}, ${same.length} times`)
const took = `${((Date.now() - started) / 60_000).toFixed(1)} minutes`
console.log(
  `${total.operations} operations, ${total.strikes.length} faults, ${total.violations} violations in ${took}, `
  + `with seed ${args.seed}${reached() ? '' : '. The targets were not reached.'}`
)
process.exit(total.violations === 0 && reached() ? 0 : 1)

// Shows what the suite does with more work than Redis can take. README.md in this folder has the methods.

import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { provide, REDIS } from '../scripts/programs.js'
import { startRedis } from '../test/support/redis.js'
import { burst } from './overload/burst.js'
import { titleCrowd, waiters } from './overload/crowds.js'
import { fallback } from './overload/fallback.js'
import { flood } from './overload/flood.js'
import { outage } from './overload/outage.js'
import { outcomes } from './overload/outcomes.js'
import { figuresOf, misses, report, type Result } from './support/figures.js'
import { perform, type Row } from './overload/stage.js'
import { cpu, link } from './overload/sustained.js'
import { describeMachine } from './support/machine.js'
import { publish } from './support/publish.js'

const ROWS: Record<string, Row> = { cpu, link, flood, outage, fallback, burst, outcomes, waiters, run: titleCrowd }

const { values: { only, write = false } } = parseArgs({
  options: { only: { type: 'string' }, write: { type: 'boolean' } }
})
if (write && only !== undefined) throw new Error('--write needs a full run, without --only.')

const known = Object.entries(ROWS).flatMap(([name, row]) => Object.keys(row.scenarios).map((one) => `${name}:${one}`))
const wanted = only?.split(',') ?? Object.keys(ROWS)
const unknown = wanted.find((name) => !Object.hasOwn(ROWS, name) && !known.includes(name))
if (unknown !== undefined) {
  throw new Error(`"${unknown}" is neither a row, such as "cpu", nor one of these: ${known.join(', ')}.`)
}

async function runRow (name: string, row: Row): Promise<Result[]> {
  const chosen = Object.keys(row.scenarios).filter((one) => wanted.includes(name) || wanted.includes(`${name}:${one}`))
  const results: Promise<Result>[] = []
  for (const scenario of chosen) {
    if (results.length > 0) await (row.staggerMs === undefined ? results.at(-1) : sleep(row.staggerMs))
    console.log(`== ${name}:${scenario} (at ${Math.round(process.uptime())} s)`)
    results.push(perform(row, scenario, only !== undefined))
  }
  return Promise.all(results)
}

async function machineLine (): Promise<string> {
  const server = await startRedis()
  return describeMachine(server.client()).finally(server.stop)
}

process.env.REDIS_SERVER = provide(REDIS)
const tables: string[] = []
let missed = 0
for (const [name, row] of Object.entries(ROWS)) {
  const results = await runRow(name, row)
  if (results.length === 0) continue
  tables.push(`**${row.title}**\n\n${figuresOf(results)}`)
  missed += misses(results)
  console.log(`\n**${row.title}**\n\n${report(results)}\n`)
}

const machine = await machineLine()
console.log(`${missed} figures missed their targets. ${machine}; ${Math.round(process.uptime())} s`)
if (write) await publish('overload', tables.join('\n\n'), machine)
// A worker that hung while it started ends with this process.
process.exit(missed === 0 ? 0 : 1)

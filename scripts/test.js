// Runs the tests, or the files and folders that the arguments name, and ends with one line of totals.
// `--all` adds what `npm test` leaves out, and with `--skip-quick` only that runs. TAP_JOBS files run at once.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { availableParallelism } from 'node:os'
import { parseArgs } from 'node:util'
import { compile } from './compile.js'
import { plan, root } from './plan.js'
import { CHROMIUM, FAKETIME, findOrInstall, NEWEST_NODE, PGBOUNCER, POSTGRES, provide, REDIS } from './programs.js'
import { report } from './report.js'

/** A file has its own time limit. This one ends a process that is stuck, or stays open after its tests. */
const PROCESS_LIMIT_MS = 11 * 60_000

/** Tests do mean milliseconds, and do send "undefined". */
const QUIET = '--disable-warning=FST_COORD_LIKELY_SLIP'

/** Tests spend about half their time waiting for timers and servers. */
const jobs = Number(process.env.TAP_JOBS) || 2 * availableParallelism()
const total = { passed: 0, failed: 0, skipped: 0 }
const failedRuns = []

function chooseRuns () {
  const options = { all: { type: 'boolean' }, 'skip-quick': { type: 'boolean' } }
  const { values, positionals } = parseArgs({ options, allowPositionals: true })
  const { quick, rest } = plan(positionals, process.env.BACKENDS?.match(/[^\s,]+/g) ?? undefined)
  return [...values.all ? rest : [], ...values['skip-quick'] ? [] : quick]
}

/** Gives each run its Node, and names the other programs in the environment. */
function withPrograms (runs) {
  const programs = [REDIS, POSTGRES]
  if (runs.some((run) => run.browser)) programs.push(CHROMIUM)
  if (runs.some((run) => run.pgBouncer)) programs.push(PGBOUNCER)
  if (runs.some((run) => run.faketime)) programs.push(FAKETIME)
  for (const program of programs) process.env[program.variable] = provide(program)
  const newest = runs.some((run) => run.newestNode) && findOrInstall(NEWEST_NODE)
  if (newest === undefined) console.log(`Leaving out the newest Node. Install conda, or set ${NEWEST_NODE.variable}.`)
  return runs.map((run) => ({ ...run, node: run.newestNode ? newest : process.execPath })).filter((run) => run.node)
}

/** A test file prints TAP by itself. tap's own runner would add loaders that slow down every import. */
async function execute ({ name, node, flags, file, fromSource, env }) {
  const program = fromSource ? ['--import', 'tsx', file] : ['--enable-source-maps', compiled(file)]
  const child = spawn(node, [QUIET, ...flags, ...program], {
    cwd: root,
    env: { TAP_TIMEOUT: '300', COMPILED: fromSource ? '' : compiled(''), ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: PROCESS_LIMIT_MS,
    killSignal: 'SIGKILL'
  })
  const counts = await report(name, child.stdout, once(child, 'close').then(([status]) => status === 0))
  for (const kind in total) total[kind] += counts[kind]
  if (counts.failed > 0) failedRuns.push(name)
}

async function executeAll (runs, atOnce) {
  const queue = runs.values()
  await Promise.all(Array.from({ length: atOnce }, async () => {
    for (const run of queue) await execute(run)
  }))
}

let runs, compiled
try {
  runs = withPrograms(chooseRuns())
  compiled = await compile()
} catch (error) {
  console.error(error.message)
  process.exit(1)
}

await executeAll(runs.filter((run) => !run.alone), jobs)
await executeAll(runs.filter((run) => run.alone), 1)

const { passed, failed, skipped } = total
if (failed > 0) console.log(['\nFailures are in:', ...failedRuns].join('\n  '))
console.log(`\n${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`)
process.exitCode = failed === 0 && passed > 0 ? 0 : 1

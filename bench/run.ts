// Runs this suite beside its peers. README.md in this folder has the options and the targets.

import { parseArgs } from 'node:util'
import { provide, REDIS } from '../scripts/programs.js'
import { startRedis } from '../test/support/redis.js'
import { largeBodies } from './rows/large-bodies.js'
import { contended, contendedFarAway, leases, manyCallers, oneCaller, oneCallerFarAway } from './rows/locks.js'
import { longPoll } from './rows/long-poll.js'
import { pacing } from './rows/pacing.js'
import { anchors, flood, oneLimit, quota, quotaBytes, threeLimits } from './rows/quotas.js'
import { checkAccess, idempotency, unguarded } from './rows/routes.js'
import { scale } from './rows/scale.js'
import { startup } from './rows/startup.js'
import { baseline } from './support/baselines.js'
import type { Bench } from './support/contest.js'
import { besideBaselines, type Line } from './support/lines.js'
import { describeMachine } from './support/machine.js'
import { installPeers } from './support/peers.js'
import { publish } from './support/publish.js'
import { figures, report } from './support/report.js'

const ROWS: Record<string, (bench: Bench) => Promise<Line[]>> = {
  startup,
  pairs: manyCallers,
  single: oneCaller,
  'single-delayed': oneCallerFarAway,
  contended,
  'contended-delayed': contendedFarAway,
  leases,
  idempotency,
  'large-bodies': largeBodies,
  quota,
  sliding: oneLimit('sliding'),
  bucket: oneLimit('bucket'),
  'three-limits': threeLimits,
  flood,
  pacing,
  'quota-bytes': quotaBytes,
  anchors,
  'check-access': checkAccess,
  'long-poll': longPoll,
  unguarded,
  scale
}

const { values: { only, against, quick = false, profile = false, write = false } } = parseArgs({
  options: {
    only: { type: 'string' },
    against: { type: 'string' },
    quick: { type: 'boolean' },
    profile: { type: 'boolean' },
    write: { type: 'boolean' }
  }
})
const names = only?.split(',') ?? Object.keys(ROWS)
const unknown = names.find((name) => !Object.hasOwn(ROWS, name))
if (unknown !== undefined)
  throw new Error(`There is no row named "${unknown}". The rows are ${Object.keys(ROWS).join(', ')}.`)
if (write && (only !== undefined || against !== undefined || quick)) {
  throw new Error('--write needs a full run beside the peers, without --only, --against or --quick.')
}
const rows = Object.entries(ROWS).filter(([name]) => names.includes(name))

const baselines = against?.split(',').map(baseline) ?? []
if (baselines.length === 0) installPeers()
process.env.REDIS_SERVER = provide(REDIS)
const server = await startRedis()
const client = server.client()
try {
  const lines: Line[] = []
  for (const [index, [row, run]] of rows.entries()) {
    console.log(`== ${row} (${index + 1} of ${rows.length}, at ${Math.round(process.uptime())} s)`)
    await client.flushall()
    const onResults: Bench['onResults'] = (results) => lines.push(...besideBaselines(row, results))
    const results = await run({ row, url: server.url, client, quick, profiling: profile, baselines, onResults })
    if (baselines.length === 0) lines.push(...results)
  }
  const machine = await describeMachine(client)
  console.log(`${report(lines)}\n\n${machine}; ${Math.round(process.uptime())} s`)
  // The targets are left out, since they say nothing to a user.
  if (write) await publish('results', figures(lines), machine)
} catch (error) {
  console.error(error)
  process.exitCode = 1
} finally {
  await server.stop()
}
// After a failure contenders are still running, and they end with this process.
process.exit()

// Runs this suite beside its peers. docs/performance.md has the method and the options.

import { parseArgs } from 'node:util'
import { startRedis } from '../test/support/redis.js'
import { contended, leases, manyCallers, oneCaller } from './rows/locks.js'
import { longPoll } from './rows/long-poll.js'
import { checkAccess, idempotency, quota, unguarded } from './rows/routes.js'
import { scale } from './rows/scale.js'
import type { Bench } from './support/contest.js'
import type { Line } from './support/lines.js'
import { describeMachine } from './support/machine.js'
import { installPeers } from './support/peers.js'
import { publish } from './support/publish.js'
import { missed, report } from './support/report.js'

const ROWS: Record<string, (bench: Bench) => Promise<Line[]>> = {
  pairs: manyCallers,
  single: oneCaller,
  contended,
  leases,
  idempotency,
  quota,
  'check-access': checkAccess,
  'long-poll': longPoll,
  unguarded,
  scale
}

const {
  values: { only, quick = false, profile = false, write = false }
} = parseArgs({
  options: {
    only: { type: 'string' },
    quick: { type: 'boolean' },
    profile: { type: 'boolean' },
    write: { type: 'boolean' }
  }
})
const names = only?.split(',') ?? Object.keys(ROWS)
const unknown = names.find((name) => !Object.hasOwn(ROWS, name))
if (unknown !== undefined)
  throw new Error(`There is no row named "${unknown}". The rows are ${Object.keys(ROWS).join(', ')}.`)
if (write && (only !== undefined || quick)) throw new Error('--write needs a full run, without --only or --quick.')
const rows = Object.entries(ROWS).filter(([name]) => names.includes(name))

installPeers()
const server = await startRedis()
const client = server.client()
try {
  const lines: Line[] = []
  const profilesOfMisses: string[] = []
  for (const [index, [row, run]] of rows.entries()) {
    console.log(`== ${row} (${index + 1} of ${rows.length}, at ${Math.round(process.uptime())} s)`)
    await client.flushall()
    const profiles = profile || write ? [] : undefined
    const results = await run({ row, url: server.url, client, quick, profiles })
    lines.push(...results)
    if (results.some(missed)) profilesOfMisses.push(...profiles ?? [])
  }
  const machine = await describeMachine(client)
  console.log(`${report(lines)}\n\n${machine}; ${Math.round(process.uptime())} s`)
  if (write) await publish(lines, profilesOfMisses, machine)
} catch (error) {
  console.error(error)
  process.exitCode = 1
} finally {
  await server.stop()
}
// After a failure contenders are still running, and they end with this process.
process.exit()

import { writeFile } from 'node:fs/promises'
import type { Profiler } from 'node:inspector'
import type { Redis } from 'ioredis'
import { figure, table } from './table.js'

const TOP = 12

/** Saves a profile for DevTools, and lists the functions that took most of its busy time themselves. */
export async function nodeProfile (file: string, profile: Profiler.Profile): Promise<string> {
  await writeFile(file, JSON.stringify(profile))
  const hits = new Map<string, number>()
  for (const { callFrame: { functionName, url }, hitCount = 0 } of profile.nodes) {
    if (functionName === '(idle)') continue
    const name = `\`${functionName || '(anonymous)'}\` ${url.replace(/.*\/(node_modules|dist|bench)\//, '')}`
    hits.set(name, (hits.get(name) ?? 0) + hitCount)
  }
  const sum = (entries: [string, number][]): number => entries.reduce((total, [, count]) => total + count, 0)
  const all = [...hits].sort(([, a], [, b]) => b - a)
  const own = all.filter(([name]) => / (index\.js|chunks\/)/.test(name))
  const rows: [string, number][] = [...all.slice(0, TOP), ['all of the suite\'s own functions', sum(own)]]
  return table(['in Node', 'self time'], rows.map(([name, count]) => [name, `${(count / sum(all) * 100).toFixed(1)}%`]))
}

/** What Redis has run for each of `operations` since its statistics were reset. A script includes its commands. */
export async function redisProfile (client: Redis, operations: number): Promise<string> {
  const commands = [...(await client.info('commandstats')).matchAll(/^cmdstat_(\w+):calls=(\d+),usec=(\d+)/gm)]
    .map(([, name = '', calls, micros]) => ({
      name,
      calls: Number(calls) / operations,
      micros: Number(micros) / operations
    }))
    .filter(({ calls }) => calls >= 0.01)
    .sort((a, b) => b.micros - a.micros)
  if (commands.length === 0) return 'Redis is not used.'
  return table(
    ['in Redis, for each operation', 'calls', 'µs'],
    commands.map(({ name, calls, micros }) => [name.toUpperCase(), figure(calls), figure(micros)])
  )
}

import { writeFile } from 'node:fs/promises'
import type { Profiler } from 'node:inspector'
import { table } from './table.js'

const TOP = 20

/** Saves a profile for DevTools, and lists the functions that took most of its busy time themselves. */
export async function saveProfile (file: string, profile: Profiler.Profile): Promise<string> {
  await writeFile(file, JSON.stringify(profile))
  const hits = new Map<string, number>()
  for (const { callFrame: { functionName, url, lineNumber }, hitCount = 0 } of profile.nodes) {
    if (functionName === '(idle)') continue
    const name = `${functionName || '(anonymous)'} ${url && `${url.replace(/.*\/(node_modules|dist|bench)\//, '')}:${lineNumber + 1}`}`
    hits.set(name, (hits.get(name) ?? 0) + hitCount)
  }
  const total = [...hits.values()].reduce((sum, count) => sum + count, 0)
  const top = [...hits].sort(([, a], [, b]) => b - a).slice(0, TOP)
  return table([file, 'self time'], top.map(([name, count]) => [name, `${(count / total * 100).toFixed(1)}%`]))
}

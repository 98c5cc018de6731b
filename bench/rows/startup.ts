import { execFileSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { OWN_BUILD } from '../support/baselines.js'
import type { Bench, Result } from '../support/contest.js'
import { type Line, versus } from '../support/lines.js'

const PROGRAM = fileURLToPath(new URL('../contenders/startup.js', import.meta.url))
const ROUNDS = 15

/** Every sample is a fresh process. The first round only fills the disk's cache. */
export async function startup ({ url, quick }: Bench): Promise<Line[]> {
  const ways = [['fastify'], ['suite'], ['suite', url], ['core']]
  const results = ways.map((): Result => ({ name: 'importing Fastify', samples: [] }))
  for (let round = 0; round <= (quick ? ROUNDS / 3 : ROUNDS); round++) {
    for (const [index, args] of ways.entries()) {
      const env = { ...process.env, NODE_OPTIONS: '', SUITE_BUILD: OWN_BUILD }
      const time = Number(execFileSync(process.execPath, [PROGRAM, ...args], { env, encoding: 'utf8' }))
      if (round > 0) results[index]?.samples.push({ operations: 1, time })
    }
  }
  const [fastify, inMemory, onRedis, core] = results
  return [
    versus('importing the package and booting it on memory: ms', 'time', inMemory, [fastify], { atMost: 2 }),
    versus('the same on Redis, with connecting', 'time', onRedis, [fastify]),
    versus('importing `fastify-coordination/core`: ms', 'time', core, [fastify], { atMost: 1 })
  ]
}

import type { FastifyInstance } from 'fastify'
import type { QuotaLimit } from '../../index.js'
import { storeOf } from '../../plugins/store.js'
import { until } from '../support/until.js'

export const algorithms = ['fixed', 'sliding', 'bucket', 'calendar'] as const

const anchor = new Date(Date.now() - 86_400_000)

/** A limit that gets nothing back during a test. */
export function lasting (algorithm: typeof algorithms[number], limit: number): QuotaLimit {
  return algorithm === 'calendar' ? { algorithm, limit, period: 'year', anchor } : { algorithm, limit, window: '1y' }
}

/** Resolves once `count` callers are in the two lines of `key`. */
export async function inLine (app: FastifyInstance, key: string, count: number): Promise<void> {
  const { lines, standby } = storeOf(app, 'the test').backends.quotas('quota')
  await until(async () => {
    const [inFirst, onStandby] = await Promise.all([lines.inspect(key), standby.inspect(key)])
    return inFirst.waiting + onStandby.waiting === count
  })
}

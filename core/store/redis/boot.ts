import { LONGEST_TIMER } from '../../common/durations.js'
import { StoreUnavailable } from '../../common/errors.js'
import type { Logger } from '../../common/logger.js'
import { ignore, unlessAborted } from '../../common/promises.js'
import type { Connection } from './connection.js'
import type { EngineSettings } from './engine.js'
import { withoutSecrets } from './errors.js'

export interface BootSettings extends EngineSettings {
  closeTimeout: number
  /** The longest that whoever starts the instance can wait for it. */
  bootLimit: number
}

/** Gives `step` the store's time-out, or two seconds for a cold start, but no more than `bootLimit`. */
export async function withinBoot<T> (settings: BootSettings, step: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const limit = Math.min(Math.max(settings.storeTimeout, 2000), settings.bootLimit, LONGEST_TIMER)
  const controller = new AbortController()
  const timer = setTimeout(() => controller.abort(new Error(`no answer within ${limit} ms`)), limit)
  return unlessAborted(step(controller.signal), controller.signal).finally(() => clearTimeout(timer))
}

export function bootError (connection: Connection, error: unknown): Error {
  const cause = withoutSecrets(error instanceof StoreUnavailable ? error.cause : error)
  return new StoreUnavailable(`Cannot use Redis (${connection.address}): ${cause.message}`, { cause })
}

/**
 * Checks each primary's version and eviction policy, and gives their run IDs. It asks with INFO, since managed services
 * refuse CONFIG.
 */
export async function inspectServers (connection: Connection, log: Logger): Promise<(string | undefined)[]> {
  const reports = await Promise.all(connection.primaries().map((primary) => primary.info().catch(ignore)))
  const read = (name: string): (string | undefined)[] => {
    const line = new RegExp(`^${name}:(\\S+)`, 'm')
    return reports.map((report) => line.exec(report ?? '')?.[1])
  }

  const outdated = read('redis_version').find((version) => /^([0-5]\.|6\.[01]\.)/.test(version ?? ''))
  if (outdated !== undefined) throw new Error(`it is version ${outdated}, and 6.2 is the oldest that works`)
  const policy = read('maxmemory_policy').find((name) => name !== undefined && name !== 'noeviction')
  if (policy !== undefined) {
    log.warn(`fastify-coordination: Redis has maxmemory-policy ${policy}, so it can evict a lock that is held. `
      + 'Set it to noeviction.')
  }
  return read('run_id')
}

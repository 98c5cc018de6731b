import { availableParallelism, cpus, loadavg } from 'node:os'
import type { Redis } from 'ioredis'

/** What a reader needs to know beside the figures, including how busy the machine was. */
export async function describeMachine (client: Redis): Promise<string> {
  const redis = /^redis_version:(\S+)/m.exec(await client.info('server'))?.[1]
  return `${availableParallelism()} cores of ${cpus()[0]?.model}, load ${loadavg()[0]?.toFixed(1)}, `
    + `Node ${process.versions.node}, Redis ${redis}`
}

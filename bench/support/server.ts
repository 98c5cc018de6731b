// A contender that is an HTTP server, and the load on it.

import type { Bench, Contender } from './contest.js'
import { Connection, load } from './http.js'
import { nameOf, type Settings } from './peers.js'
import { Worker } from './worker.js'

const CONNECTIONS = 64
export const USERS = 1000

export interface Traffic {
  request (index: number): string
  /** Text that every response must hold. */
  expected: string
  /** What every response's status starts with. Default: 2. */
  status?: string
  /** Default: 64. */
  connections?: number
  /** Proves, before the load, that the server does the job. */
  verify? (connection: Connection): Promise<void>
}

let requests = 0

export function server (
  bench: Bench,
  traffic: Traffic,
  settings: Settings & { waiting?: number, reach?: number },
  name = nameOf(settings)
): Contender {
  return {
    name,
    async start () {
      const worker = await Worker.start('servers', { url: bench.url, ...settings })
      const port = await worker.call<number>('port')
      const probe = await Connection.open(port)
      await traffic.verify?.(probe)
      probe.close()
      const length = traffic.connections ?? CONNECTIONS
      const connections = await Promise.all(Array.from({ length }, () => Connection.open(port)))
      return {
        workers: [worker],
        sample: (ms) => load(connections, ms, () => traffic.request(requests++), traffic.expected, traffic.status),
        close: () => connections.forEach((connection) => connection.close())
      }
    }
  }
}

import { type ChildProcess, spawn } from 'node:child_process'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Redis, type RedisOptions } from 'ioredis'
import { ignore } from '../../core/common/promises.js'
import { end, endWithThisProcess, onFreePort } from './children.js'

export const HOST = '127.0.0.1'

/**
 * These ports and a Cluster's bus ports, 10,000 higher, lie below the range of outgoing connections, so that none of
 * those can take one during a restart.
 */
const PORTS = [12_000, 22_000] as const

/** A real server in a temporary folder. It keeps nothing on disk unless its arguments say so. */
export interface RedisServer {
  readonly port: number
  readonly url: string
  /** A new connection, which reconnects quietly and is closed by `stop`. */
  client (options?: Omit<RedisOptions, 'replyMapping'>): Redis
  /** Ends the server for good, with its clients and its folder. */
  stop (): Promise<void>
  /** Crashes the server. `restart` brings it back. */
  kill (): Promise<void>
  /** Crashes the server if it runs, and starts it on the same port and folder. */
  restart (): Promise<void>
  /** Stops the process where it is: connections stay open and nothing is answered. */
  freeze (): void
  thaw (): void
}

/** Arguments for `redis-server` that override the defaults. A function can use the port, as for TLS. */
export type ServerArguments = string[] | ((port: number) => string[])

/**
 * Starts `redis-server`, or the program that `REDIS_SERVER` names, on a free loopback port. `files` are put in its
 * folder, and `env` is added to its environment.
 */
export async function startRedis (
  extraArgs: ServerArguments = [],
  files: Record<string, string> = {},
  env: Record<string, string> = {}
): Promise<RedisServer> {
  const folder = await mkdtemp(join(tmpdir(), 'coordination-redis-'))
  for (const [name, text] of Object.entries({ 'redis.conf': '', ...files })) await writeFile(join(folder, name), text)
  const removeFolder = (): Promise<void> => rm(folder, { recursive: true, force: true })
  const start = (port: number): Promise<ChildProcess> => launch(folder, port, extraArgs, env)
  const first = await onFreePort(...PORTS, start).catch(async (error: unknown) => {
    await removeFolder()
    throw error
  })
  const { port } = first
  let { child } = first
  const clients = new Set<Redis>()

  return {
    port,
    url: `redis://${HOST}:${port}`,
    client (options) {
      const client = new Redis({ host: HOST, port, retryStrategy: () => 20, maxRetriesPerRequest: null, ...options })
      clients.add(client.on('error', ignore).on('end', () => clients.delete(client)))
      return client
    },
    async stop () {
      for (const client of clients) client.disconnect()
      await end(child, 'SIGKILL')
      await removeFolder()
    },
    kill: () => end(child, 'SIGKILL'),
    async restart () {
      await end(child, 'SIGKILL')
      child = await start(port)
    },
    freeze: () => void child.kill('SIGSTOP'),
    thaw: () => void child.kill('SIGCONT')
  }
}

/** One command on a connection of its own. */
export async function ask (server: RedisServer, command: string, ...args: (string | number)[]) {
  const client = server.client({ protocol: 2, enableReadyCheck: false })
  return client.call(command, ...args).finally(() => client.disconnect())
}

function launch (folder: string, port: number, extraArgs: ServerArguments, env: object): Promise<ChildProcess> {
  const program = process.env.REDIS_SERVER || 'redis-server'
  const child = spawn(program, [
    join(folder, 'redis.conf'), '--bind', HOST, '--port', String(port), '--dir', folder,
    '--save', '', '--appendonly', 'no',
    ...typeof extraArgs === 'function' ? extraArgs(port) : extraArgs
  ], { cwd: folder, env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] })
  endWithThisProcess(child, folder)

  return new Promise((resolve, reject) => {
    let log = ''
    const read = (chunk: Buffer): void => {
      log = (log + chunk.toString()).slice(-4000)
      if (/ready to accept connections|sentinel id is/i.test(log)) resolve(child)
    }
    child.stdout.on('data', read)
    child.stderr.on('data', read)
    child.once('error', (cause) =>
      reject(new Error(`Cannot run "${program}". Install Redis, or name its server in REDIS_SERVER.`, { cause }))
    )
    child.once('close', () => reject(new Error(`"${program}" ended before it was ready:\n${log}`)))
  })
}

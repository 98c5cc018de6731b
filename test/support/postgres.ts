import { type ChildProcess, execFile, spawn } from 'node:child_process'
import { chown, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import pg from 'pg'
import { ignore } from '../../core/common/promises.js'
import { PGBOUNCER, POSTGRES, provide } from '../../scripts/programs.js'
import { end, endWithThisProcess, onFreePort } from './children.js'
import { HOST } from './redis.js'

/** Neither PostgreSQL nor PgBouncer runs as root, so root runs them as nobody. */
const USER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined

/** These ports lie below the range of outgoing connections, so that none of those can take one during a restart. */
const PORTS = [10_000, 12_000] as const

export const urlOf = (port: number, user = 'postgres'): string => `postgres://${user}@${HOST}:${port}/postgres`

/** A real server in a temporary folder. Unless it is `durable`, it outlasts its own crash but not the machine's. */
export async function startPostgres ({ durable = false } = {}) {
  const program = await realpath(provide(POSTGRES))
  const folder = await makeFolder()
  const initdb = ['-D', folder, '-U', 'postgres', '--auth=trust', '--no-sync', '--encoding=UTF8', '--locale=C']
  await promisify(execFile)(join(dirname(program), 'initdb'), initdb, { ...USER, cwd: folder })
  const launchOn = (port: number) => launch(program, [
    '-D', folder, '-h', HOST, '-p', String(port), '-k', '', '-c', `fsync=${durable}`, '-c', 'max_connections=200'
  ], folder, /ready to accept connections/)
  const first = await onFreePort(...PORTS, launchOn)
  const { port } = first
  let { child } = first
  // SIGQUIT ends every process of the server without a checkpoint, so the next start recovers as after a crash.
  const crash = () => end(child, 'SIGQUIT')

  return {
    port,
    url: urlOf(port),
    crash,
    async restart () {
      await crash()
      child = await launchOn(port)
    },
    async stop () {
      await crash()
      await rm(folder, { recursive: true, force: true })
    }
  }
}

/** PgBouncer in transaction mode before `server`, with so few connections that its clients keep swapping them. */
export async function startPgBouncer (server: { port: number }) {
  const program = provide(PGBOUNCER)
  const folder = await makeFolder()
  const { child, port } = await onFreePort(...PORTS, async (port) => {
    await writeFile(join(folder, 'pgbouncer.ini'), [
      '[databases]', `postgres = host=${HOST} port=${server.port} user=postgres`,
      '[pgbouncer]', `listen_addr = ${HOST}`, `listen_port = ${port}`, 'unix_socket_dir =', 'auth_type = any',
      'pool_mode = transaction', 'default_pool_size = 3', 'server_round_robin = 1'
    ].join('\n'))
    return launch(program, ['pgbouncer.ini'], folder, /process up/)
  })
  return { url: urlOf(port), stop: () => end(child, 'SIGKILL').then(() => rm(folder, { recursive: true })) }
}

/** A pool that outlasts a restart of its server. */
export function openPool (url: string, options: pg.PoolConfig = {}): pg.Pool {
  const pool = new pg.Pool({ connectionString: url, ...options })
  return pool.on('error', ignore).on('connect', (client) => client.on('error', ignore))
}

/** Commits what `work` does, or rolls it back if that throws. */
export async function transact<T> (pool: pg.Pool, work: (tx: pg.PoolClient) => T, begin = 'BEGIN') {
  const tx = await pool.connect()
  try {
    await tx.query(begin)
    const value = await work(tx)
    await tx.query('COMMIT')
    tx.release()
    return value
  } catch (error) {
    tx.release(await tx.query('ROLLBACK').then(() => false, () => true))
    throw error
  }
}

async function makeFolder (): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'coordination-postgres-'))
  if (USER !== undefined) await chown(folder, USER.uid, USER.gid)
  return folder
}

function launch (program: string, args: string[], folder: string, ready: RegExp): Promise<ChildProcess> {
  const child = spawn(program, args, { ...USER, cwd: folder, stdio: ['ignore', 'ignore', 'pipe'] })
  endWithThisProcess(child, folder)
  return new Promise((resolve, reject) => {
    let log = ''
    child.stderr.on('data', (chunk: Buffer) => {
      log = (log + chunk.toString()).slice(-4000)
      if (ready.test(log)) resolve(child)
    })
    child.once('error', reject).once('close', () => reject(new Error(`${program} ended before it was ready:\n${log}`)))
  })
}

import type { FastifyInstance } from 'fastify'
import { isQueryable } from '../core/common/database.js'
import type { Runtime } from '../core/runtime/runtime.js'
import { type DatabaseSettings, openDatabase } from '../core/store/database.js'
import { bootLimitOf } from './lifecycle.js'

/**
 * Gives `runtime` the app's PostgreSQL, if the settings ask for it. Without a `db` that is the pool of
 * @fastify/postgres, which may be registered later. `startedAt` is when the plugin began to load, by `performance.now`.
 */
export async function addDatabase (
  app: FastifyInstance & { pg?: unknown }, runtime: Runtime, settings: DatabaseSettings, startedAt: number
): Promise<void> {
  const { postgres } = settings
  if (postgres === undefined) return
  const open = (spentMs: number): Promise<void> => {
    const db = postgres.db ?? (isQueryable(app.pg) ? app.pg : undefined)
    return openDatabase(runtime, { ...settings, postgres: { ...postgres, db } }, bootLimitOf(app) - spentMs)
  }
  if (postgres.db === undefined && app.pg === undefined) app.addHook('onReady', () => open(0))
  else await open(performance.now() - startedAt)
}

import type { Runtime } from '../runtime/runtime.js'
import type { StoreSettings } from './options.js'

export type DatabaseSettings = Pick<StoreSettings, 'postgres' | 'storeTimeout'>

/** A database that has scaled to zero takes some seconds to wake. */
const BOOT_LIMIT_MS = 30_000
const SHORTEST_BOOT_LIMIT_MS = 500

/** Gives `runtime` the app's PostgreSQL, if the settings name one. A failure ends the runtime. */
export async function openDatabase (runtime: Runtime, settings: DatabaseSettings, bootLimit = Infinity): Promise<void> {
  if (settings.postgres === undefined) return
  try {
    const { Postgres } = await import('../postgres/postgres.js')
    const limit = bootLimit === Infinity ? BOOT_LIMIT_MS : Math.max(bootLimit, SHORTEST_BOOT_LIMIT_MS)
    runtime.database = await Postgres.open(runtime, settings.postgres, settings.storeTimeout, limit)
  } catch (error) {
    runtime.destroy()
    throw error
  }
}

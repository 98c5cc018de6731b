import { type Check, type Checks, readOptions, refuse } from '../common/options.js'
import { leaseChecks, leaseDefaults, type LeaseSettings } from '../lease/options.js'
import { storeChecks, storeDefaults, type StoreSettings } from '../store/options.js'
import { type RedisSource, redisSource } from '../store/redis/connection/source.js'
import type { SharedOption } from './types.js'

type ConnectionSettings = Pick<StoreSettings, SharedOption>

export interface RedlockSettings extends ConnectionSettings, Omit<LeaseSettings, 'signal'> {
  servers: RedisSource[]
}

const serverList: Check<RedisSource[]> = (value, name) => Array.isArray(value) && value.length > 0
  ? Array.from(value, (source, index) => redisSource(source, `${name}[${index}]`))
  : refuse(name, 'a non-empty array of URLs, ioredis options or ioredis clients', value)

const { signal, ...defaultChecks } = leaseChecks
const { redis, store, replicas, instanceName, ...connectionChecks } = storeChecks

export const redlockChecks: Checks<RedlockSettings> = { servers: serverList, ...connectionChecks, ...defaultChecks }

export const redlockDefaults: Omit<RedlockSettings, 'servers'> = { ...storeDefaults, ...leaseDefaults }

/** Gives the function that lays a call's options over the defaults in `settings`. */
export function readLeaseOptions (settings: Omit<LeaseSettings, 'signal'>): (options: unknown) => LeaseSettings {
  const { ttl, renew, maxHold, wait } = settings
  const defaults = { ...leaseDefaults, ttl, renew, maxHold, wait }
  return (options) => readOptions(options, leaseChecks, defaults)
}

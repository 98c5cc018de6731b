import type { FastifyBaseLogger } from 'fastify'
import { type Check, readPluginOptions, refuse } from '../common/options.js'
import { guardDefaults, leaseChecks, leaseDefaults, type LeaseSettings } from '../locks/options.js'
import { storeChecks, storeDefaults, type StoreSettings } from '../store/options.js'
import { type RedisSource, redisSource } from '../store/redis/connection.js'

export interface RedlockSettings extends Pick<StoreSettings, 'namespace' | 'storeTimeout' | 'closeTimeout'> {
  servers: RedisSource[]
  forCalls: LeaseSettings
  forGuards: LeaseSettings
}

const serverList: Check<RedisSource[]> = (value, name) => Array.isArray(value) && value.length > 0
  ? Array.from(value, (source, index) => redisSource(source, `${name}[${index}]`))
  : refuse(name, 'a non-empty array of URLs, ioredis options or ioredis clients', value)

const { signal, ...defaultChecks } = leaseChecks
const { redis, replicas, ...connectionChecks } = storeChecks
const checks = { servers: serverList, ...connectionChecks, ...defaultChecks }

export function readRedlockOptions (log: FastifyBaseLogger, options: Partial<Record<keyof typeof checks, unknown>>): RedlockSettings {
  const { servers, namespace, storeTimeout, closeTimeout, ttl, renew, maxHold, wait } = readPluginOptions(log, options, checks, { ...storeDefaults, ...leaseDefaults })
  const forCalls = { ...leaseDefaults, ttl, renew, maxHold, wait }
  const forGuards = { ...forCalls, ...guardDefaults, ...options.wait !== undefined && { wait }, ...options.maxHold !== undefined && { maxHold } }
  return { servers, namespace, storeTimeout, closeTimeout, forCalls, forGuards }
}

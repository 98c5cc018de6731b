import { duration } from '../common/durations.js'
import { InvalidOption } from '../common/errors.js'
import { abortSignal, boolean, type Checks, integer, isRecord, label, readOptions } from '../common/options.js'
import type { RenewalSettings } from '../runtime/renewal.js'
import type { Terms } from './ticket.js'

export interface LeaseSettings extends RenewalSettings {
  wait: number
  signal: AbortSignal | undefined
}

export interface LockSettings extends LeaseSettings, Terms {
  shared: boolean
  maxWaiters: number
}

export const leaseChecks: Checks<LeaseSettings> = {
  ttl: duration(),
  renew: boolean,
  maxHold: duration({ infinite: true }),
  wait: duration({ zero: true, infinite: true }),
  signal: abortSignal
}

const anyCount = integer({ min: 0, infinite: true })

const lockChecks: Checks<LockSettings> = {
  ...leaseChecks,
  permits: integer({ infinite: true }),
  shared: boolean,
  maxWaiters: (value, name) => Math.min(anyCount(value, name), Number.MAX_SAFE_INTEGER),
  owner: label
}

const { signal, ...pluginChecks } = lockChecks

/** A signal belongs to one call, so it cannot be a default. */
export const lockPluginChecks: Checks<Omit<LockSettings, 'signal'>> = pluginChecks

export const leaseDefaults: LeaseSettings = { ttl: 10_000, renew: true, maxHold: Infinity, wait: 30_000, signal: undefined }

export const lockDefaults: LockSettings = { ...leaseDefaults, permits: 1, shared: false, maxWaiters: 10_000, owner: undefined }

/** Where a guard's defaults differ. A request should not wait unasked, nor hold a lock for ever if its handler hangs. */
export const guardDefaults: Partial<LeaseSettings> = { wait: 0, maxHold: 300_000 }

/** Lays a call's options over `defaults`, with `shared` folded into `permits`. */
export function readLockOptions (options: unknown, defaults: LockSettings): LockSettings {
  if (options === undefined) return defaults
  const settings = readOptions(options, lockChecks, defaults)
  if (!isRecord(options) || options.shared === undefined) return settings
  if (options.permits === undefined) {
    if (settings.shared) settings.permits = Infinity
    else if (defaults.permits === Infinity) settings.permits = 1
  } else if (settings.shared && settings.permits !== Infinity) {
    throw new InvalidOption('Option "shared" is short for `permits: Infinity`, so it cannot go with another "permits"')
  }
  return settings
}

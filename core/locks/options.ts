import { InvalidOption } from '../common/errors.js'
import { boolean, type Checks, integer, isRecord, label, priority, readOptions } from '../common/options.js'
import { leaseChecks, leaseDefaults, type LeaseSettings } from '../lease/options.js'
import type { TicketTerms } from './ticket.js'

export interface LockSettings extends LeaseSettings, Omit<TicketTerms, 'leader'> {
  shared: boolean
  maxWaiters: number
  priority: number
}

const anyCount = integer({ min: 0, infinite: true })

const lockChecks: Checks<LockSettings> = {
  ...leaseChecks,
  permits: integer({ infinite: true }),
  shared: boolean,
  maxWaiters: (value, name) => Math.min(anyCount(value, name), Number.MAX_SAFE_INTEGER),
  priority,
  owner: label
}

const { signal, ...pluginChecks } = lockChecks

/** A signal belongs to one call, so it cannot be a default. */
export const lockPluginChecks: Checks<Omit<LockSettings, 'signal'>> = pluginChecks

export const lockDefaults: LockSettings = {
  ...leaseDefaults,
  permits: 1,
  shared: false,
  maxWaiters: 10_000,
  priority: 0,
  owner: undefined
}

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

import { duration } from '../common/durations.js'
import { abortSignal, boolean, type Checks } from '../common/options.js'
import type { RenewalSettings } from '../runtime/renewal.js'

export interface LeaseSettings extends RenewalSettings {
  wait: number
  signal: AbortSignal | undefined
}

export const leaseChecks: Checks<LeaseSettings> = {
  ttl: duration(),
  renew: boolean,
  maxHold: duration({ infinite: true }),
  wait: duration({ zero: true, infinite: true }),
  signal: abortSignal
}

export const leaseDefaults: LeaseSettings = {
  ttl: 10_000,
  renew: true,
  maxHold: Infinity,
  wait: 30_000,
  signal: undefined
}

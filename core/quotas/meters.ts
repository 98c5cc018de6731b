import type { LineSettings } from '../locks/locks.js'
import type { Store } from '../store/store.js'
import type { LocalQuotas } from './backend.js'
import { Fallback } from './fallback/fallback.js'
import { type Counter, Meter, type QuotaBackends } from './meter.js'
import type { FallbackSetting } from './options.js'

type Space = 'quota' | 'observed'

interface Backends {
  quotas (space: Space): QuotaBackends
  localQuotas (): QuotaBackends<LocalQuotas>
}

/** One instance's ways to count in one space of keys: in the store alone, or with a fallback. */
export class Meters {
  readonly meter: Meter
  readonly #fallback: Fallback

  constructor (store: Store, backends: Backends, space: Space, lineSettings: () => LineSettings) {
    const settings = { lineSettings, observed: space === 'observed' }
    const shared = backends.quotas(space)
    this.meter = new Meter(store, shared, settings)
    this.#fallback = new Fallback(store, this.meter, shared.budgets, backends.localQuotas(), settings)
  }

  counterFor (fallback: FallbackSetting): Counter {
    return fallback === false ? this.meter : this.#fallback.withShare(fallback.share)
  }
}

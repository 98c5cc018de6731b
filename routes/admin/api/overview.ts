import type { Static } from '@sinclair/typebox'
import { ignore } from '../../../core/common/promises.js'
import type { Store } from '../../../core/store/store.js'
import type { Controls } from '../../../core/title-queue/controls.js'
import type { Queue } from '../../../core/title-queue/queue.js'
import type { ConsumerState } from '../../../core/title-queue/types.js'
import type { AdminOverviewResponseSchema } from './console-schemas.js'
import { pausesIn } from './title-listing.js'

type Overview = Static<typeof AdminOverviewResponseSchema>

/**
 * A consumer lags if it has this many events before it, if the oldest of them is this old, or if its handler has
 * failed.
 */
const LAG_EVENTS = 100
const LAG_MS = 30_000

async function lags (controls: Controls, { pending, lastError }: ConsumerState): Promise<boolean> {
  if (pending === 0) return false
  if (lastError !== undefined || pending >= LAG_EVENTS) return true
  const oldest = (await controls.history({ limit: pending })).at(-1)
  return oldest !== undefined && Date.now() - oldest.at > LAG_MS
}

async function troublesOf ({ name, settings, controls }: Queue): Promise<Overview['queues'][number]> {
  const [list, consumers] = await Promise.all([controls.sharedList(), settings.history ? controls.consumers() : []])
  const lagging = await Promise.all(consumers.map((consumer) => lags(controls, consumer)))
  return { name, pauses: pausesIn(list), lagging: consumers.filter((_, i) => lagging[i]) }
}

/** The health matters most when the store is away, so what cannot be read then is left out. */
export async function readOverview (store: Store, queues: readonly Queue[]): Promise<Overview> {
  const [health, instances, troubles] = await Promise.all([
    store.health(), store.instances().catch(ignore), Promise.all(queues.map(troublesOf)).catch(ignore)
  ])
  return {
    now: Date.now(),
    kind: store.kind,
    health,
    complete: instances !== undefined && troubles !== undefined,
    instances: instances ?? [],
    queues: troubles ?? []
  }
}

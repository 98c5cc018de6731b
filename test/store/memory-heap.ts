// Fills a memory store with one kind of state after another, and prints for each item what the store counted, and
// what the heap gives back when the store ends. Code is compiled during the filling, so the growth would say less.
import { setImmediate as nextPass } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { openStore } from '../../core/backends/open.js'
import type { Backends } from '../../core/backends/types.js'
import { readTakeOptions } from '../../core/quotas/options.js'
import { ignore } from '../../core/common/promises.js'
import { keyOf } from '../../core/dedupe/keys.js'
import { makeTicket } from '../../core/locks/ticket.js'
import { StoreInMemory } from '../../core/store/memory/memory-store.js'
import { storeDefaults } from '../../core/store/options.js'

setFlagsFromString('--expose-gc')
setFlagsFromString('--no-flush-bytecode')
const collectGarbage = runInNewContext('gc')

const COUNT = 3000
const HOUR = 3_600_000

/** The forms in which a caller's string can come. */
const forms = {
  short: (i: number) => `user-${i}`,
  long: (i: number, length: number) => String(i).padEnd(length, 'x'),
  'two-byte': (i: number, length: number) => String(i).padEnd(length, '漢'),
  sliced: (i: number, length: number) => `${i}${'x'.repeat(length + 5000)}漢`.slice(0, length),
  'short sliced': (i: number) => `${i}${'x'.repeat(5000)}`.slice(0, 36)
}

/** Gives the string for item `i`, of that length unless it is a short one. */
type Text = (i: number, length: number) => string
/** Gives the function that stores item `i`. The backends are driven directly, so that no caller's state is measured. */
type Kind = (backends: Backends, text: Text, store: StoreInMemory) => (i: number) => Promise<unknown>

const dedupe = (ending: 'running' | 'kept' | 'shared'): Kind => (backends, text, store) => {
  const backend = backends.dedupe()
  return async (i) => {
    const key = keyOf(text(i, 170))
    const claim = { token: store.newToken(), fingerprint: '', ttl: HOUR, keep: 0, watch: true, awaitedToken: undefined }
    await backend.claim(key, claim)
    if (ending === 'running') return
    // The waiter's instance is gone, so that no wake-up is kept for it.
    if (ending === 'shared') await backend.claim(key, { ...claim, token: 'another instance' })
    const keep = ending === 'kept' ? HOUR : 0
    await backend.report(key, claim.token, { outcome: `R${text(i, 4000)}`, keep, ended: true, linger: HOUR })
  }
}

const locks = (keys: number): Kind => (backends, text, store) => (i) => {
  const terms = { permits: 1, ttl: HOUR, owner: text(i, 170) }
  return backends.locks('lock').acquire(text(i % keys, 170), makeTicket(store.newToken(), terms), terms, Infinity)
}

const turns = (titles: number, ended = false, rules?): Kind => (backends, text) => {
  const queue = backends.titleQueue('queue', { onNews: ignore, onGap: ignore, rules })
  return async (i) => {
    const name = { titleId: text(i % titles, 170), who: text(i, 170) }
    const data = JSON.stringify(text(i, 1300))
    const settings = { data, hold: HOUR, stretch: 0, capacity: 1, idleTimeout: HOUR, needsTask: false, priority: 0 }
    await queue.request(name, settings, { maxWaiters: Infinity, maxPerUser: 0, onlyNew: false })
    if (ended) await queue.release(name, {})
  }
}

const units: Kind = (backends, text) => {
  const queue = backends.titleQueue('queue', { onNews: ignore, onGap: ignore })
  return (i) => queue.configure(text(i, 170), undefined, JSON.stringify([0, 1, 2].map((n) => text(3 * i + n, 170))))
}

const quotas = (options: object): Kind => (backends, text) => (i) =>
  backends.quotas('quota').budgets.take(text(i, 170), { ...readTakeOptions(options), skippable: false })

const kinds: Record<string, Kind> = {
  windows: quotas({ limit: 1, window: HOUR }),
  'named limits': quotas({
    limits: {
      burst: { algorithm: 'bucket', limit: 1, window: HOUR },
      hourly: { algorithm: 'sliding', limit: 1, window: HOUR },
      yearly: { algorithm: 'calendar', limit: 1, period: 'year' }
    }
  }),
  claims: dedupe('running'),
  'kept outcomes': dedupe('kept'),
  'shared outcomes': dedupe('shared'),
  locks: locks(COUNT),
  'lock waiters': locks(1),
  'held titles': turns(COUNT),
  'waiting turns': turns(1),
  'ended turns': turns(COUNT, true),
  events: turns(1, true, { history: HOUR, maxHistory: 3 * COUNT, cooldown: HOUR }),
  units
}

async function heapUsed (): Promise<number> {
  await nextPass()
  collectGarbage()
  return process.memoryUsage().heapUsed
}

async function fill (kind: Kind, text: Text): Promise<{ counted: number, heap: number }> {
  const { store, backends } = await openStore(console, storeDefaults)
  if (!(store instanceof StoreInMemory)) throw new Error('This is not a memory store')
  const add = kind(backends, text, store)
  for (let i = 0; i < COUNT; i++) await add(i)
  const heap = await heapUsed()
  store.destroy()
  return { counted: store.namespace.heapLimit.usedBytes, heap }
}

const rows = []
for (const [name, kind] of Object.entries(kinds)) {
  for (const [form, text] of Object.entries(forms)) {
    const { counted, heap } = await fill(kind, text)
    const real = heap - await heapUsed()
    rows.push({ name, form, counted: Math.round(counted / COUNT), real: Math.round(real / COUNT) })
  }
}
console.log(JSON.stringify(rows))

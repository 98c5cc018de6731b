import { ExpiringMap, memoryTime } from '../store/memory.js'
import type { Store } from '../store/store.js'
import type { QuotaBackend } from './backend.js'

interface Window {
  used: number
  readonly endsAt: number
  readonly id: string
}

export function memoryQuotas (store: Store): QuotaBackend {
  const windows = new ExpiringMap<Window>(store.clock)
  let opened = 0

  return {
    async take (key, { cost, limit, window: length }) {
      const time = memoryTime()
      let window = windows.get(key)
      const used = window?.used ?? 0
      const allowed = used + cost <= limit
      if (allowed && cost > 0) {
        if (window === undefined) windows.set(key, window = { used, endsAt: time + length, id: String(++opened) }, window.endsAt)
        window.used += cost
      }
      const endsAt = window?.endsAt ?? time
      return [allowed, used, endsAt, endsAt - time, window?.id ?? '']
    },

    async refund (key, cost, windowId) {
      const window = windows.get(key)
      if (window?.id !== windowId) return
      window.used -= cost
      if (window.used <= 0) windows.delete(key)
    },

    async peek (key) {
      const window = windows.get(key)
      return window !== undefined && [window.used, window.endsAt]
    },

    async reset (key) {
      windows.delete(key)
    }
  }
}

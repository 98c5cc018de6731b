/** With no window open, it ends now and has no ID. Redis gives `usedBefore` as a string, since cjson rounds large numbers. */
export type Taken = [allowed: boolean, usedBefore: number | string, endsAt: number, remainingMs: number, windowId: string]

export interface Use {
  cost: number
  limit: number
  window: number
}

/** The atomic operations of a quota. */
export interface QuotaBackend {
  /** Counts `cost` if it fits within `limit`, opening a window if none is open. A refusal, or a cost of 0, changes nothing. */
  take (key: string, use: Use): Promise<Taken>
  /** Takes `cost` off, if that window is still open. A window with nothing used is closed. */
  refund (key: string, cost: number, windowId: string): Promise<unknown>
  peek (key: string): Promise<[used: number | string, endsAt: number] | false>
  reset (key: string): Promise<unknown>
}

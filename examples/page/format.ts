/** Rounds seconds up, so that a wait that is not over never reads as 0 s. */
export function duration (ms: number): string {
  return ms < 120_000 ? `${Math.ceil(ms / 1000)}\u00a0s` : `${Math.round(ms / 60_000)}\u00a0min`
}

export const exactly = (ms: number): string => `${ms / 1000}\u00a0s`

export function clock (ms: number): string {
  const seconds = Math.max(0, Math.ceil(ms / 1000))
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`
}

export const initial = (userId = ''): string => [...userId][0]?.toUpperCase() ?? ''

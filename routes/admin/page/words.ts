// How the page writes numbers, times and pauses.
import type { Unit } from './wire.js'

export const count = (number: number): string => number.toLocaleString('en')
export const plural = (number: number, word: string): string => `${count(number)} ${word}${number === 1 ? '' : 's'}`

/** A length of time in at most two units, such as "3 min 20 s". */
export function span (ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000))
  const minutes = Math.floor(seconds / 60)
  const hours = Math.floor(minutes / 60)
  if (hours >= 48) return `${count(Math.floor(hours / 24))} days`
  if (hours > 0) return `${hours} h ${minutes % 60} min`
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`
}

export function timeOf (at: number): string {
  const date = new Date(at)
  const isToday = date.toDateString() === new Date().toDateString()
  return date.toLocaleString([], { ...!isToday && { dateStyle: 'medium' }, timeStyle: 'medium' })
}

export type Pausable = Partial<Pick<Unit, 'paused' | 'pauseReason' | 'pausedBy'>>

/** Says who has paused something, and why. */
export function pauseInWords ({ paused, pausedBy, pauseReason }: Pausable): string {
  if (!paused) return 'not paused'
  return `paused${pausedBy ? ` by ${pausedBy}` : ''}${pauseReason ? `: ${pauseReason}` : ''}`
}

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1)

const collator = new Intl.Collator('en', { numeric: true })

/** Sorts as people expect, with "Game 2" before "Game 10". */
export function sortedBy<Item> (items: readonly Item[], keyOf: (item: Item) => string): Item[] {
  return items.toSorted((a, b) => collator.compare(keyOf(a), keyOf(b)))
}

/** How many entries a journal keeps. lua/journal.lua has the same. */
export const JOURNAL_LENGTH = 1000

/** Each entry has a higher `number` than those before it. */
export interface JournalEntry {
  number: number
  text: string
}

/** The latest changes that operators have made, which all instances share. It takes entries even in a full store. */
export interface Journal {
  /** Adds an entry, unless the journal has the same text already. So a call that failed can be repeated. */
  add (text: string): Promise<unknown>
  /** Gives the newest entries whose number is below `before`, newest first. */
  read (before: number, limit: number): Promise<JournalEntry[]>
}

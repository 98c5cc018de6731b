/** What the document tells its script. */
export interface PageData {
  /** The console's screen, which is `''` for the overview. It is unset on the page of one queue. */
  screen?: string
  /** The page of one queue has no session to ask, so it is told the queue's name and whether that has a history. */
  queue?: { name: string, history: boolean }
  /** The headers that the page sends with each of its requests. */
  headers: Record<string, string>
}

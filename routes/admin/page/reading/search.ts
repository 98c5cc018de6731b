// The store keeps no index of its keys, so the page searches it over and over, at a pace that the store can afford.
import { useEffect, useMemo, useState } from 'preact/hooks'
import { toFailure } from '../server.js'
import type { Answer } from '../wire.js'
import { type Freshness, useCounted } from './freshness.js'
import { listen, TICK_MS } from './news.js'

/** A pass goes at full speed until the server has worked on it for this long. */
const BURST_MS = 3000
/** After that, it rests this many times as long as each page took. */
const SLOW_FACTOR = 25
/** The time from one pass to the next is this many times what the first took, within the two bounds. */
const REPEAT_FACTOR = 200
const LONGEST_REPEAT_MS = 45_000

export type Page<Item> = Omit<Answer<'locks'>, 'items'> & { items: Item[] }

/** An item with the server's time at which it was read, and this device's. */
export interface Row<Item> {
  id: string
  item: Item
  now: number
  readAt: number
}

export interface Findings<Item> extends Freshness {
  rows: Row<Item>[]
  /** How much of the store the rows are from. It is 1 once a pass has reached the end. */
  progress: number
}

interface Quest<Item> {
  read (cursor: string | undefined): Promise<Page<Item>>
  idOf (item: Item): string
  /** A pass stops once it has found this many. */
  wanted: number
}

export class Search<Item> {
  readonly #quest: Quest<Item>
  /** A row without an item was found to be gone. It keeps a page that was read before that from bringing it back. */
  readonly #rows = new Map<string, Row<Item | undefined>>()
  #state: Omit<Findings<Item>, 'rows'> = { asOf: undefined, askedAt: Date.now(), failure: undefined, progress: 0 }
  #onChange = (): void => {}
  #wake = (): void => {}
  /** The server's time that the current pass may still take at full speed. */
  #burstLeft = BURST_MS
  /** Whether the next pass is to begin without a rest. */
  #isHurried = false

  constructor (quest: Quest<Item>) {
    this.#quest = quest
  }

  get findings (): Findings<Item> {
    const rows = [...this.#rows.values()].filter((row): row is Row<Item> => row.item !== undefined)
    return { ...this.#state, rows }
  }

  /** Goes on at full speed, and looks for `more` items than before. */
  hurry (more = 0): void {
    this.#quest.wanted += more
    this.#burstLeft = BURST_MS
    this.#isHurried = true
    this.#wake()
  }

  /** Takes in one item that was looked up by itself, or else that it is gone. */
  put (id: string, item: Item | undefined, now: number): void {
    this.#rows.set(id, { id, item, now, readAt: Date.now() })
    this.#onChange()
  }

  async run (signal: AbortSignal, onChange: () => void): Promise<void> {
    this.#onChange = onChange
    listen(['acted'], () => this.hurry(), signal)
    listen(['tick'], () => this.#state.failure && this.#wake(), signal)
    signal.addEventListener('abort', () => this.#wake())
    while (!signal.aborted) {
      const began = Date.now()
      const tookMs = await this.#pass(began, signal).catch((error: unknown) => {
        this.#update({ failure: toFailure(error) })
        return 0
      })
      const next = began + Math.min(Math.max(REPEAT_FACTOR * tookMs, TICK_MS), LONGEST_REPEAT_MS)
      await this.#rest(this.#isHurried ? 0 : next - Date.now())
    }
  }

  /** Gives how long the server worked on the pass. */
  async #pass (began: number, signal: AbortSignal): Promise<number> {
    const found = new Set<string>()
    let [cursor, tookMs]: [string | undefined, number] = [undefined, 0]
    this.#burstLeft = BURST_MS
    this.#isHurried = false
    while (!signal.aborted) {
      const askedAt = Date.now()
      const page: Page<Item> = await this.#quest.read(cursor)
      for (const item of page.items) found.add(this.#take(item, page.now, askedAt))
      tookMs += page.tookMs
      if (page.cursor === null || found.size >= this.#quest.wanted) {
        for (const [id, { readAt }] of this.#rows) if (!found.has(id) && readAt <= began) this.#rows.delete(id)
        this.#update({ asOf: began, progress: page.progress, failure: undefined })
        break
      }
      cursor = page.cursor
      this.#update({ progress: Math.max(this.#state.progress, page.progress), failure: undefined })
      if ((this.#burstLeft -= page.tookMs) < 0) await this.#rest(SLOW_FACTOR * page.tookMs)
    }
    return tookMs
  }

  #take (item: Item, now: number, askedAt: number): string {
    const id = this.#quest.idOf(item)
    if ((this.#rows.get(id)?.readAt ?? 0) <= askedAt) this.#rows.set(id, { id, item, now, readAt: Date.now() })
    return id
  }

  #update (news: Partial<Findings<Item>>): void {
    this.#state = { ...this.#state, ...news }
    this.#onChange()
  }

  /** A hidden page rests until it is shown again. */
  async #rest (ms: number): Promise<void> {
    await new Promise<void>((resolve) => setTimeout(this.#wake = resolve, ms))
    if (document.hidden) await new Promise((resolve) => addEventListener('visibilitychange', resolve, { once: true }))
  }
}

/** `quest` must depend on nothing but the `question`. */
export function useSearch<Item> (quest: Quest<Item>, question: unknown): [Findings<Item>, Search<Item>] {
  const search = useMemo(() => new Search(quest), [JSON.stringify(question)])
  const [changes, setChanges] = useState(0)
  useEffect(() => {
    const stopping = new AbortController()
    void search.run(stopping.signal, () => setChanges((last) => last + 1))
    return () => stopping.abort()
  }, [search])
  const findings = useMemo(() => search.findings, [search, changes])
  useCounted(findings)
  return [findings, search]
}

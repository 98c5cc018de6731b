import type { VNode } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { count } from '../words.js'

export function pageOf<Item> (items: Item[], page: number, size: number): Item[] {
  return items.slice((page - 1) * size, page * size)
}

/** A pager comes after its list. The next page is read from its top, and the focus stays where it is. */
function showTopOfList (control: Element): void {
  const list = control.closest('.pager')?.previousElementSibling
  if (list && list.getBoundingClientRect().top < 0) list.scrollIntoView()
}

/** A button that is `aria-disabled` keeps the focus, which one that is disabled or gone would lose. */
function Step ({ label, text, onClick }: { label: string, text: string, onClick: (() => void) | false }): VNode {
  function click ({ currentTarget }: { currentTarget: Element }): void {
    if (onClick === false) return
    onClick()
    showTopOfList(currentTarget)
  }
  return <button class="repeats" aria-label={label} aria-disabled={onClick === false} onClick={click}>{text}</button>
}

interface PagerProps {
  label: string
  /** The first page is 1. The pager steps back if the list has shrunk to less than this. */
  page: number
  size: number
  total: number
  onTurn (page: number): void
}

export function Pager ({ label, page, size, total, onTurn }: PagerProps): VNode | null {
  const pages = Math.max(1, Math.ceil(total / size))
  const [typed, setTyped] = useState<string>()
  useEffect(() => {
    if (page > pages) onTurn(pages)
  }, [page, pages])
  if (pages === 1) return null

  function jump ({ currentTarget }: { currentTarget: HTMLInputElement }): void {
    setTyped(undefined)
    onTurn(Math.min(Math.max(Math.trunc(currentTarget.valueAsNumber) || page, 1), pages))
  }
  return (
    <div class="pager" role="group" aria-label={label}>
      <Step label="Previous page" text="‹" onClick={page > 1 && (() => onTurn(page - 1))} />
      <label>
        Page <input type="number" min={1} inputmode="numeric" value={typed ?? page} onChange={jump}
          onInput={({ currentTarget }) => setTyped(currentTarget.value)} /> of {count(pages)}
      </label>
      <Step label="Next page" text="›" onClick={page < pages && (() => onTurn(page + 1))} />
    </div>
  )
}

/** The pages of a list that goes back in time. Each page but the first starts before a cursor. */
export function useCursors<Cursor> (): [before: Cursor | undefined, pager: (next: Cursor | undefined) => VNode | null] {
  const [cursors, setCursors] = useState<Cursor[]>([])
  return [cursors.at(-1), (next) => cursors.length === 0 && next === undefined ? null : (
    <div class="pager">
      <Step label="Newer" text="Newer" onClick={cursors.length > 0 && (() => setCursors(cursors.slice(0, -1)))} />
      <Step label="Older" text="Older" onClick={next !== undefined && (() => setCursors([...cursors, next]))} />
    </div>
  )]
}

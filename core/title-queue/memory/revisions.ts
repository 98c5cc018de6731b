// Keeps track of changes to settings and pauses. lua/revisions.lua has the same, and explains it.
import { ownCopy } from '../../store/memory/strings.js'
import type { Listing, Note, PauseTarget } from '../backend.js'
import { type Edit, REMEMBER_MS } from './edit.js'
import type { MemoryState } from './state.js'

const LAST_REVISIONS_KEPT = 100

function rememberRevision ({ state: { lastRevisions }, now }: Edit, titleId: string, revision: string): void {
  lastRevisions.delete(titleId)
  lastRevisions.set(ownCopy(titleId), revision, now + REMEMBER_MS)
  for (const old of [...lastRevisions.keys()].slice(0, -LAST_REVISIONS_KEPT)) lastRevisions.delete(old)
}

export function lastRevisionsOf ({ lastRevisions }: MemoryState): Listing['lastRevisions'] {
  return Array.from(lastRevisions.keys(), (titleId) => ({ titleId, revision: lastRevisions.get(titleId) ?? '0' }))
}

/** Without a title, this and the next two functions are about the whole queue. */
export function revisionOf (state: MemoryState, titleId: string | undefined): string {
  if (titleId === undefined) return state.revision
  return state.titles.settingsOf(titleId).revision ?? state.lastRevisions.get(titleId) ?? '0'
}

export function revise (edit: Edit, titleId: string | undefined, note?: Omit<Note, 'id' | 'at' | 'titleId'>): void {
  const { state, now } = edit
  const revision = String(edit.namespace.nextFence())
  edit.news.changed = true
  if (titleId === undefined) state.revision = revision
  else state.titles.updateTitle(titleId, { revision })
  if (titleId !== undefined) rememberRevision(edit, titleId, revision)
  if (note !== undefined && state.rules.history) state.events.addNote({ ...note, id: revision, at: now, titleId })
}

/**
 * Stores the pause of a unit of the title, or else of the title itself. `reason` is `false` to resume, and `''` to keep
 * the reason of a pause that stands.
 */
export function storePause (edit: Edit, { titleId, unit }: PauseTarget, reason: string | false, by?: string): void {
  const { state } = edit
  const ofQueue = { paused: state.paused ? state.pauseReason ?? '' : undefined }
  const ofTitle = titleId === undefined ? ofQueue : state.titles.settingsOf(titleId)
  const old = (unit === undefined ? ofTitle : state.titles.findUnit(unit))?.paused ?? false
  if (reason === old || (old !== false && reason === '')) return

  const paused = reason === false ? undefined : ownCopy(reason)
  const pausedBy = reason === false ? undefined : by && ownCopy(by)
  if (unit !== undefined) state.titles.updateUnit(unit, { paused, pausedBy })
  else if (titleId !== undefined) state.titles.updateTitle(titleId, { paused, pausedBy })
  else Object.assign(state, { paused: reason !== false, pauseReason: paused || undefined, pausedBy })
  if (unit !== undefined && titleId === undefined) return
  revise(edit, titleId, { type: reason === false ? 'resumed' : 'paused', unit, reason: reason || undefined, by })
}

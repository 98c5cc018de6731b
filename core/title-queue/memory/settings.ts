// What operators set: pauses, capacities and units. lua/settings.lua has the same.
import { ownCopy } from '../../store/memory/strings.js'
import type { PauseTarget, TitleUpdate, UnitConflict, UnitList } from '../backend.js'
import type { Edit } from './edit.js'
import { advance, makeDirty, unseatIfBarred } from './moves.js'
import { advanceStalled } from './sweep.js'
import type { Titles, TitleSettings } from './titles.js'

/** A review looks at this many ready turns. `start` finds the barred turns that lie beyond them. */
const REVIEW_LIMIT = 128

/** Brings a title's seats in line with its settings. */
function review (edit: Edit, titleId: string): void {
  edit.noteTitle(titleId)
  for (const turn of edit.state.lineOf(titleId).admitted.slice(0, REVIEW_LIMIT)) unseatIfBarred(edit, turn)
  advance(edit, titleId)
}

/**
 * Whether a title may take a unit from another. A retired title takes none and keeps none. Any other title keeps what
 * `configure` gave it.
 */
function mayTake (titles: Titles, titleId: string, from: string): boolean {
  return !titles.isRetired(titleId) && (titles.isRetired(from) || titles.settingsOf(from).configured === undefined)
}

/**
 * Changes a title's settings, and then its units to match. It takes a unit from another title if it may.
 * A unit that it gives up goes back to a title that still lists it.
 */
function setTitle (edit: Edit, id: string, fields: TitleSettings): void {
  const { titles } = edit.state
  const titleId = ownCopy(id)
  const before = titles.unitsOf(titleId)
  titles.updateTitle(titleId, fields)
  const lists = new Map<string, Set<string>>()
  const listOf = (title: string): Set<string> => {
    const list = lists.get(title) ?? new Set(titles.unitsOf(title))
    lists.set(title, list)
    return list
  }
  for (const name of listOf(titleId)) {
    const other = titles.findUnit(name)?.titleId
    if (other === titleId) continue
    if (other !== undefined && !mayTake(titles, titleId, other)) {
      titles.updateUnit(name, { wantedBy: titleId })
    } else {
      if (other !== undefined) listOf(other)
      titles.updateUnit(name, { titleId, wantedBy: other, freeSince: edit.namespace.nextFence() })
    }
  }
  for (const name of before) {
    const { titleId: home, wantedBy } = titles.findUnit(name) ?? {}
    if (home !== titleId || listOf(titleId).has(name)) continue
    const heir = wantedBy !== undefined && listOf(wantedBy).has(name) ? wantedBy : undefined
    titles.updateUnit(name, { titleId: heir, wantedBy: undefined })
  }
  for (const changed of lists.keys()) review(edit, changed)
}

/** A title that had units remembers that, so an instance with older options does not take it for a loss of data. */
function setListed (edit: Edit, titleId: string, list: UnitList): void {
  const neverHadAny = list === '' && edit.state.titles.settingsOf(titleId).listed === undefined
  setTitle(edit, titleId, { listed: neverHadAny ? undefined : ownCopy(list) })
}

function conflictOf ({ state }: Edit, titleId: string, list: UnitList | undefined): UnitConflict | undefined {
  for (const unit of JSON.parse(list || '[]') as string[]) {
    const other = state.titles.findUnit(unit)?.titleId ?? titleId
    if (other !== titleId && !state.titles.isRetired(other)) return { refused: 'unit', unit, titleId: other }
  }
  return undefined
}

function wouldChange ({ state }: Edit, titleId: string, list: UnitList, replace: boolean): boolean {
  const { listed } = state.titles.settingsOf(titleId)
  return list !== (listed ?? '') && (replace || listed === undefined)
}

/**
 * Stores the units that come with a request. A request must not take a unit from another title unless the instance has
 * made sure.
 */
export function listUnits (edit: Edit, titleId: string, list: UnitList, replace: boolean): UnitConflict | undefined {
  if (!wouldChange(edit, titleId, list, replace)) return undefined
  const conflict = conflictOf(edit, titleId, list)
  if (conflict === undefined) setListed(edit, titleId, list)
  return conflict
}

export function setUnits (edit: Edit, lists: [string, UnitList][], replace: boolean): void {
  for (const [titleId, list] of lists) {
    if (replace || wouldChange(edit, titleId, list, false)) setListed(edit, titleId, list)
  }
}

export const updates: Record<TitleUpdate[1], (edit: Edit, titleId: string) => void> = {
  name (edit, titleId) {
    const { configured, capacity } = edit.state.titles.settingsOf(titleId)
    if (edit.state.standingOf(titleId) === undefined) return
    setTitle(edit, titleId, { origin: (configured ?? capacity) === undefined ? undefined : 'options' })
  },

  retire (edit, titleId) {
    const { titles } = edit.state
    if (!titles.has(titleId) || edit.state.standingOf(titleId) !== undefined) return
    titles.updateTitle(titleId, { origin: 'retired' })
    const asked = new Set<string>()
    for (const name of titles.unitsOf(titleId)) {
      const { titleId: home, wantedBy: heir } = titles.findUnit(name) ?? {}
      if (home !== titleId || heir === undefined || asked.has(heir)) continue
      asked.add(heir)
      setTitle(edit, heir, {})
    }
    review(edit, titleId)
  },

  unlist (edit, titleId) {
    if (edit.state.titles.settingsOf(titleId).listed !== undefined) setTitle(edit, titleId, { listed: undefined })
  },

  forget (edit, titleId) {
    if (!edit.state.titles.isRetired(titleId)) return
    setTitle(edit, titleId, { origin: undefined, listed: undefined, configured: undefined, capacity: undefined })
  }
}

export function configure (
  edit: Edit, titleId: string, capacity?: number, list?: UnitList, named = false
): UnitConflict | undefined {
  const conflict = conflictOf(edit, titleId, list)
  if (conflict !== undefined) return conflict
  const sets = (capacity ?? list) !== undefined
  if (sets && !named && edit.state.standingOf(titleId) === 'retired') updates.forget(edit, titleId)
  if (!edit.state.titles.isRetired(titleId) && (named || !sets)) {
    edit.state.titles.updateTitle(titleId, { origin: sets ? 'options' : undefined })
  }
  if (capacity === undefined || list !== undefined) {
    const kept = list === undefined ? undefined : edit.state.titles.settingsOf(titleId).capacity
    setTitle(edit, titleId, { capacity: capacity ?? kept, configured: list && ownCopy(list) })
  } else {
    edit.state.titles.updateTitle(titleId, { capacity })
    review(edit, titleId)
  }
  return undefined
}

export function setPaused (edit: Edit, target: PauseTarget, reason: string | false): 'unknown-unit' | undefined {
  const { titleId, unit } = target
  if (unit !== undefined) return setUnitPaused(edit, titleId, unit, reason)
  if (titleId === undefined) setQueuePaused(edit, reason)
  else setTitlePaused(edit, titleId, reason)
  return undefined
}

/** Gives the pause that a title or unit has afterwards, if it had the pause `standing` before. */
function pauseOf (reason: string | false, standing: string | undefined): string | undefined {
  return reason === false ? undefined : ownCopy(reason) || (standing ?? '')
}

function setUnitPaused (
  edit: Edit, titleId: string | undefined, name: string, reason: string | false
): 'unknown-unit' | undefined {
  const { state } = edit
  const unit = state.titles.findUnit(name)
  const home = unit?.titleId ?? unit?.takenBy
  if (unit === undefined || (home === undefined ? reason !== false : home !== (titleId ?? home))) return 'unknown-unit'
  const stuck = reason === false ? unit.stuck && state.find(unit.stuck) : undefined
  if (stuck !== undefined) makeDirty(edit, stuck)
  const paused = pauseOf(reason, unit.paused)
  state.titles.updateUnit(name, { paused, ...reason === false && { failures: 0, stuck: undefined } })
  if (home !== undefined) review(edit, home)
  return undefined
}

function setTitlePaused (edit: Edit, titleId: string, reason: string | false): void {
  const { state } = edit
  const stuck = reason === false ? state.lineOf(titleId).stuck.slice(0, Infinity) : []
  for (const cleanup of stuck) if (cleanup.unit === undefined) makeDirty(edit, cleanup)
  state.titles.updateTitle(titleId, { paused: pauseOf(reason, state.titles.settingsOf(titleId).paused) })
  review(edit, titleId)
}

function setQueuePaused (edit: Edit, reason: string | false): void {
  const { state } = edit
  const [paused, pauseReason] = [reason !== false, pauseOf(reason, state.pauseReason) || undefined]
  if (paused !== state.paused || pauseReason !== state.pauseReason) edit.news.changed = true
  if (paused !== state.paused) edit.news.movedAll = true
  Object.assign(state, { paused, pauseReason })
  if (!paused) state.failures = 0
  advanceStalled(edit)
}

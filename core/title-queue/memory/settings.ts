// What operators set: pauses, capacities and units. lua/settings.lua has the same.
import { ownCopy } from '../../store/memory/strings.js'
import type { PauseRefusal, PauseTarget, Steering, TitleUpdate, UnitConflict, UnitList } from '../backend.js'
import type { Edit } from './edit.js'
import { advance, makeDirty, unseatIfBarred } from './moves.js'
import { revise, revisionOf, storePause } from './revisions.js'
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
      if (other !== undefined && !lists.has(other)) revise(edit, other)
      if (other !== undefined) listOf(other)
      titles.updateUnit(name, { titleId, wantedBy: other, freeSince: edit.namespace.nextFence() })
    }
  }
  for (const name of before) {
    const { titleId: home, wantedBy } = titles.findUnit(name) ?? {}
    if (home !== titleId || listOf(titleId).has(name)) continue
    const heir = wantedBy !== undefined && listOf(wantedBy).has(name) ? wantedBy : undefined
    if (heir !== undefined) revise(edit, heir)
    titles.updateUnit(name, { titleId: heir, wantedBy: undefined })
  }
  for (const changed of lists.keys()) review(edit, changed)
}

/** A title that had units remembers that, so an instance with older options does not take it for a loss of data. */
function setListed (edit: Edit, titleId: string, list: UnitList): void {
  const { listed: before } = edit.state.titles.settingsOf(titleId)
  setTitle(edit, titleId, { listed: list === '' && before === undefined ? undefined : ownCopy(list) })
  // Units are first stored when a title is first used, which is no change for whoever has looked at it.
  if (list !== (before ?? list)) revise(edit, titleId)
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
    revise(edit, titleId)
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
    if (edit.state.titles.settingsOf(titleId).listed === undefined) return
    setTitle(edit, titleId, { listed: undefined })
    revise(edit, titleId)
  },

  forget (edit, titleId) {
    if (!edit.state.titles.isRetired(titleId)) return
    setTitle(edit, titleId, { origin: undefined, listed: undefined, configured: undefined, capacity: undefined })
  }
}

function hasChanged ({ state }: Edit, titleId: string | undefined, { ifRevision }: Steering): boolean {
  return ifRevision !== undefined && ifRevision !== revisionOf(state, titleId)
}

export function configure (
  edit: Edit, titleId: string, capacity?: number, list?: UnitList, named = false, steering: Steering = {}
): UnitConflict | 'changed' | undefined {
  if (hasChanged(edit, titleId, steering)) return 'changed'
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
  const units = list === undefined ? undefined : edit.state.titles.unitsOf(titleId).length
  revise(edit, titleId, { type: sets ? 'configured' : 'reset', capacity, units, by: steering.by })
  return undefined
}

export function setPaused (
  edit: Edit, { titleId, unit }: PauseTarget, reason: string | false, steering: Steering = {}
): PauseRefusal | undefined {
  if (unit !== undefined) return setUnitPaused(edit, titleId, unit, reason, steering)
  if (hasChanged(edit, titleId, steering)) return 'changed'
  if (titleId === undefined) setQueuePaused(edit, reason, steering)
  else setTitlePaused(edit, titleId, reason, steering)
  return undefined
}

function setUnitPaused (
  edit: Edit, titleId: string | undefined, name: string, reason: string | false, steering: Steering
): PauseRefusal | undefined {
  const { state } = edit
  const unit = state.titles.findUnit(name)
  const home = unit?.titleId ?? unit?.takenBy
  if (hasChanged(edit, titleId ?? home, steering)) return 'changed'
  if (unit === undefined || (home === undefined ? reason !== false : home !== (titleId ?? home))) return 'unknown-unit'
  if (reason === false) {
    const stuck = unit.stuck && state.find(unit.stuck)
    if (stuck !== undefined) makeDirty(edit, stuck)
    state.titles.updateUnit(name, { failures: 0, stuck: undefined })
  }
  storePause(edit, { titleId: home, unit: name }, reason, steering.by)
  if (home !== undefined) review(edit, home)
  return undefined
}

function setTitlePaused (edit: Edit, titleId: string, reason: string | false, { by }: Steering): void {
  const stuck = reason === false ? edit.state.lineOf(titleId).stuck.slice(0, Infinity) : []
  for (const cleanup of stuck) if (cleanup.unit === undefined) makeDirty(edit, cleanup)
  storePause(edit, { titleId }, reason, by)
  review(edit, titleId)
}

function setQueuePaused (edit: Edit, reason: string | false, { by }: Steering): void {
  if ((reason !== false) !== edit.state.paused) edit.news.movedAll = true
  storePause(edit, {}, reason, by)
  if (reason === false) edit.state.failures = 0
  advanceStalled(edit)
}

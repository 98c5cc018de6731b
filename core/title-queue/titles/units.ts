import { describe, InvalidOption } from '../../common/errors.js'
import { keyFault } from '../../common/keys.js'
import { type Check, isRecord, refuse } from '../../common/options.js'
import { chunks } from '../../runtime/pacing.js'
import type { QueueBackend, UnitConflict, UnitList } from '../backend.js'
import { foldCase, tidy } from '../input/ids.js'

/** A title's list of units goes with each request for that title, so it is limited. */
const MAX_UNITS = 1000
/** About how many units one call stores, so that it holds Redis only briefly. */
const UNITS_PER_CALL = 500

/** The option `units`. */
export type UnitsOption = Map<string, UnitList> | ((titleId: string) => UnitList | undefined)

/** Gives a title's or a unit's name from the options in its stored form. */
function toName (item: unknown, option: string): string {
  const name = typeof item === 'string' || Number.isSafeInteger(item) ? tidy(String(item)) : ''
  return keyFault(name) === undefined ? name : refuse(option, 'made of non-empty strings of up to 512 bytes', item)
}

/** Puts a title from the options into `known`, under its folded form. Gives the title in its stored form. */
export function addTitle (known: Map<string, string>, item: unknown, option: string): string {
  const titleId = toName(item, option)
  if (known.has(foldCase(titleId))) {
    throw new InvalidOption(`Option "${option}" has ${describe(titleId)} twice, since letter case does not count`)
  }
  known.set(foldCase(titleId), titleId)
  return titleId
}

export const unitList: Check<UnitList> = (value, option) => {
  if (!Array.isArray(value) || value.length > MAX_UNITS) {
    return refuse(option, `an array of up to ${MAX_UNITS} units`, value)
  }
  const units = new Set<string>()
  for (const item of value) {
    const unit = toName(item, option)
    if (units.has(unit)) throw new InvalidOption(`Option "${option}" has the unit ${describe(unit)} twice`)
    units.add(unit)
  }
  return JSON.stringify([...units])
}

const listOrOff: Check<UnitList> = (value, option) => value === false ? '' : unitList(value, option)

const namesIn = (list: UnitList | undefined): string[] => JSON.parse(list || '[]')

export const unitsOption: Check<UnitsOption> = (value, option) => {
  if (typeof value === 'function') {
    return (titleId) => {
      const answer: unknown = value(titleId)
      return answer === undefined ? undefined : listOrOff(answer, `${option}(${describe(titleId)})`)
    }
  }
  if (!isRecord(value) || value instanceof Map) {
    return refuse(option, 'a plain object with the units of each title, or a function', value)
  }
  const lists = new Map<string, UnitList>()
  const known = new Map<string, string>()
  for (const [given, list] of Object.entries(value).filter(([, units]) => units !== undefined)) {
    const titleId = addTitle(known, given, option)
    lists.set(titleId, listOrOff(list, `${option}.${titleId}`))
  }
  return lists
}

export function unitInTwoTitles ({ unit, titleId }: Omit<UnitConflict, 'refused'>, other: string): Error {
  const both = `${describe(titleId)} and ${describe(other)}`
  return new InvalidOption(`The unit ${describe(unit)} is listed under both ${both}`)
}

/** Gives the lists of the titles that have one. Throws if a unit is in two. */
export function listsOf (
  titleIds: Iterable<string>, listOf: (titleId: string) => UnitList | undefined
): [string, UnitList][] {
  const homes = new Map<string, string>()
  return [...titleIds].flatMap((titleId): [string, UnitList][] => {
    const list = listOf(titleId)
    for (const unit of namesIn(list)) {
      const home = homes.get(unit)
      if (home !== undefined) throw unitInTwoTitles({ unit, titleId: home }, titleId)
      homes.set(unit, titleId)
    }
    return list === undefined ? [] : [[titleId, list]]
  })
}

/**
 * Brings the units of this instance's options to the store. Units that are given as an object replace the stored ones
 * once, and afterwards only make up for a loss of data. A function is asked at each request and by `refresh`, and its
 * answer always replaces the stored units.
 */
export class ListedUnits {
  readonly #backend: QueueBackend
  readonly #listOf: (titleId: string) => UnitList | undefined
  readonly #titleIds: readonly string[]
  readonly #isFunction: boolean
  readonly #isObject: boolean
  #stored = false

  /** `titleIds` are the titles that the options name. */
  constructor (backend: QueueBackend, option: UnitsOption | undefined, titleIds: readonly string[]) {
    this.#backend = backend
    this.#listOf = typeof option === 'function' ? option : (titleId) => option?.get(titleId)
    this.#titleIds = titleIds
    this.#isFunction = typeof option === 'function'
    this.#isObject = option instanceof Map
  }

  /** Gives the list of units that goes with a request for the title. */
  forRequest (titleId: string): [UnitList, boolean] | undefined {
    const list = this.#listOf(titleId)
    return list === undefined ? undefined : [list, this.#replaces]
  }

  /** Stores the units of every title that the options name, and those of `titleId`. */
  async store (titleId?: string): Promise<void> {
    const titleIds = new Set([...this.#titleIds, ...titleId === undefined || !this.#isFunction ? [] : [titleId]])
    // An object is the whole truth, so a title that it leaves out has no units.
    const lists = listsOf(titleIds, (id) => this.#listOf(id) ?? (this.#isObject ? '' : undefined))
    const longest = lists.reduce((most, [, list]) => Math.max(most, namesIn(list).length), 10)
    const replace = this.#replaces
    for (const some of chunks(lists, Math.ceil(UNITS_PER_CALL / longest))) await this.#backend.setUnits(some, replace)
    this.#stored = true
  }

  /** Has the next `store` replace what is stored, as the first one does. */
  forgetStored (): void {
    this.#stored = false
  }

  /**
   * Asks the function again for each title that someone waits for and that `applies`, and stores what has changed. A
   * failure for one title goes to `onError`, and does not keep the others from their units.
   */
  async refresh (applies: (titleId: string) => boolean, onError: (error: unknown) => void): Promise<void> {
    let after: string | undefined
    do {
      const { lists = [], last } = await this.#backend.waitingTitles(after)
      for (const [titleId, stored] of lists.filter(([id]) => applies(id))) {
        await this.#replace(titleId, stored).catch(onError)
      }
      after = last
    } while (after !== undefined)
  }

  async #replace (titleId: string, stored: UnitList): Promise<void> {
    const list = this.#listOf(titleId) ?? stored
    if (list !== stored) await this.#backend.setUnits([[titleId, list]], true)
  }

  /** Moves a unit that a request has found under another title, since the options may have moved it meanwhile. */
  async move (conflict: UnitConflict, titleId: string): Promise<void> {
    await this.#backend.setUnits(listsOf([conflict.titleId, titleId], this.#listOf), this.#replaces)
  }

  get #replaces (): boolean {
    return this.#isFunction || !this.#stored
  }
}

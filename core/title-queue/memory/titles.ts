import type { CountedMap } from '../../store/memory/heap-limit.js'
import type { Namespace } from '../../store/memory/namespace.js'
import { bytesOf, ownCopy } from '../../store/memory/strings.js'
import type { TurnName, UnitList } from '../backend.js'
import { Ranking } from './ranking.js'

export interface TitleSettings {
  /**
   * The title's units by the options, and by `configure`. The first is `''` once the options have taken the units away.
   */
  listed?: UnitList | undefined
  configured?: UnitList | undefined
  capacity?: number | undefined
  /** The reason for the pause, which may be `''`. */
  paused?: string | undefined
  pausedBy?: string | undefined
  /** The revision keeps no record alive by itself. */
  revision?: string | undefined
  /** `options` is for a configured title that the options have named. */
  origin?: 'retired' | 'options' | undefined
}

interface Title extends TitleSettings {
  /** How many of the title's units are not paused, and how many of its seats have a unit. */
  inService: number
  withUnits: number
  readonly free: Ranking<Unit>
}

export interface Unit {
  readonly name: string
  /** The unit's title. This is unset once the unit has been removed. */
  titleId?: string | undefined
  /** Another title that lists the unit. */
  wantedBy?: string | undefined
  /** The title whose seat has the unit. */
  takenBy?: string | undefined
  paused?: string | undefined
  pausedBy?: string | undefined
  /** How many turns have failed on the unit in a row. */
  failures: number
  freeSince: number
  /** The cleanup that has given up on the unit. */
  stuck?: TurnName | undefined
}

const TITLE_BYTES = 300
const UNIT_BYTES = 300

const blankTitle = (): Title => ({ inService: 0, withUnits: 0, free: new Ranking((a, b) => a.freeSince - b.freeSince) })
const NO_SETTINGS = blankTitle()

/** What is kept of a queue's titles and units, as lua/titles.lua does. */
export class Titles {
  readonly #titles: CountedMap<Title>
  readonly #units: CountedMap<Unit>

  constructor (namespace: Namespace) {
    this.#titles = namespace.map(({ listed = '', configured = '', paused = '' }) => {
      return TITLE_BYTES + bytesOf(listed) + bytesOf(configured) + bytesOf(paused)
    })
    this.#units = namespace.map(({ paused = '' }) => UNIT_BYTES + bytesOf(paused))
  }

  ids (): Iterable<string> {
    return this.#titles.keys()
  }

  has (titleId: string): boolean {
    return this.#titles.get(titleId) !== undefined
  }

  settingsOf (titleId: string): Readonly<Title> {
    return this.#titles.get(titleId) ?? NO_SETTINGS
  }

  hasUnits (titleId: string): boolean {
    const { configured, listed } = this.settingsOf(titleId)
    return Boolean(configured ?? listed)
  }

  isRetired (titleId: string): boolean {
    return this.settingsOf(titleId).origin === 'retired'
  }

  /** Whether those who wait for the title would wait for ever. */
  isUnservable (titleId: string): boolean {
    return this.isRetired(titleId) && this.hasUnits(titleId) && this.settingsOf(titleId).inService === 0
  }

  unitsOf (titleId: string): string[] {
    const { configured, listed } = this.settingsOf(titleId)
    return JSON.parse((configured ?? listed) || '[]')
  }

  /** The capacity that takes the place of each turn's own, if there is one. */
  capacityOf (titleId: string): number | undefined {
    const { capacity, inService } = this.settingsOf(titleId)
    return this.hasUnits(titleId) ? Math.min(inService, capacity ?? Infinity) : capacity
  }

  findUnit (name: string): Readonly<Unit> | undefined {
    return this.#units.get(name)
  }

  updateTitle (titleId: string, fields: Partial<Title>): Title {
    const title = Object.assign(this.#titles.get(titleId) ?? blankTitle(), fields)
    const isSet = (title.listed ?? title.configured ?? title.capacity ?? title.paused ?? title.origin) !== undefined
    if (isSet || title.inService + title.withUnits > 0) this.#titles.set(ownCopy(titleId), title)
    else this.#titles.delete(titleId)
    return title
  }

  /** Changes a unit. Every change must go through this method. */
  updateUnit (name: string, fields: Partial<Unit>): Unit {
    const unit = this.#units.get(name) ?? { name: ownCopy(name), failures: 0, freeSince: 0 }
    this.#count(unit, 'delete')
    this.#count(Object.assign(unit, fields), 'add')
    if ((unit.titleId ?? unit.takenBy ?? unit.paused) === undefined) this.#units.delete(name)
    else this.#units.set(unit.name, unit)
    return unit
  }

  #count (unit: Unit, action: 'add' | 'delete'): void {
    const { titleId, takenBy, paused } = unit
    const count = (id: string, field: 'inService' | 'withUnits'): Title =>
      this.updateTitle(id, { [field]: this.settingsOf(id)[field] + (action === 'add' ? 1 : -1) })
    if (takenBy !== undefined) count(takenBy, 'withUnits')
    if (titleId === undefined || paused !== undefined) return
    const { free } = count(titleId, 'inService')
    if (takenBy === undefined) free[action](unit)
  }
}

import type { ExpiringMap } from '../../runtime/expiring-map.js'
import type { CountedMap } from '../../store/memory/heap-limit.js'
import type { Namespace, Table } from '../../store/memory/namespace.js'
import { bytesOf } from '../../store/memory/strings.js'
import type {
  WorkAhead, Observer, Role, Rules, Stage, StoredOption, TitleStanding, TurnName, TurnSettings
} from '../backend.js'
import type { TurnEndReason } from '../types.js'
import { Events } from './events.js'
import { Ranking } from './ranking.js'
import { STAGES } from './stages.js'
import { Titles } from './titles.js'
import { TurnsByUser } from './users.js'

/** A turn, or the cleanup that has taken over its seat. */
export interface Turn extends TurnName, TurnSettings {
  readonly serial: number
  readonly requestedAt: number
  /** Whether the queue had a cleanup when the turn was requested. Only the estimates go by that. */
  readonly needsCleanup: boolean
  stage: Stage
  unit: string | undefined
  /** When the turn is dropped unless its user checks. From the grant on, `idleTimeout` is that of a holder. */
  idleAt: number
  /** The turn's place among those that wait for a task slot, and among the admitted turns of its title. */
  order: number
  admission: number
  attempt: number
  /** How many of the turn's attempts were made on seats that it has left. */
  earlierAttempts: number
  attempts: number
  pauseAfter: number
  /** Whether an instance was lost during the turn's task. */
  died: boolean
  /** The fence, the start and the end of the turn's task while that runs, and then those of its hold. */
  fence: number
  since: number
  deadline: number
  /** The hold's `expiresAt` as the grant or the last extension reported it, and the `expiresAt` that this replaced. */
  reportedEnd?: number
  replacedEnd?: number | undefined
  cleansAfter?: { who: string, reason: TurnEndReason }
}

/** Lines whose depths differ by less than this may be summed up, so that a few sums cover any number of lines. */
const DEPTH_RATIO = 1.25

const TITLE_BYTES = 580
const TURN_BYTES = 600
const REASON_BYTES = 60

const weigh = ({ titleId, who, data }: Turn): number => TURN_BYTES + bytesOf(titleId) + bytesOf(who) + bytesOf(data)

const bySerial = (a: Turn, b: Turn): number => a.serial - b.serial
const byDeadline = (a: Turn, b: Turn): number => a.deadline - b.deadline || bySerial(a, b)
const isCleanup = (turn: Turn): number => Number(turn.cleansAfter !== undefined)

/** Turns that are due in the same millisecond are swept as on Redis: by their IDs, each with a highest byte added. */
const byId = (a: string, b: string): number => a === b ? 0 : `${a}\uffff` < `${b}\uffff` ? -1 : 1
const byName = (a: Turn, b: Turn): number => byId(a.who, b.who) || byId(a.titleId, b.titleId)

/** One title's turns and cleanups. */
export class Line {
  readonly turns = new Map<string, Turn>()
  /** The cleanups that have not given up. */
  readonly cleanups = new Ranking(bySerial)
  readonly holders = new Ranking(byDeadline)
  /** Ready and preparing turns. */
  readonly admitted = new Ranking<Turn>((a, b) => a.admission - b.admission)
  readonly waiting = new Ranking<Turn>((a, b) => b.priority - a.priority || bySerial(a, b))
  readonly stuck = new Ranking(bySerial)
  backlog: WorkAhead = [0, 0]
  /** An estimate of the heap that the line's turns take. */
  bytes = 0

  get seated (): number {
    return this.cleanups.size + this.holders.size + this.admitted.size
  }

  seatAt (index: number): Turn | undefined {
    const { cleanups, holders, admitted } = this
    return cleanups.at(index) ?? holders.at(index - cleanups.size) ?? admitted.at(index - cleanups.size - holders.size)
  }
}

/** Stands in for a title that has no turns. Never changed. */
export const NO_LINE = new Line()

/** A queue's turns and their indexes in memory: what lua/format.lua describes for Redis. */
export class MemoryState implements Table {
  /** The instances that serve the queue. */
  readonly observers = new Set<Observer>()
  /** Titles whose line has room, but was stopped by a pause or by the bound on one operation's work. */
  readonly stalled = new Set<string>()
  readonly reasons: ExpiringMap<{ reason: TurnEndReason, endedAt: number }>
  /** The cooldowns by title and user. Each stays until its end. */
  readonly cooldowns: ExpiringMap<true>
  readonly lines: CountedMap<Line>
  readonly titles: Titles
  readonly events: Events
  /** The latest revisions, which a title keeps for a while if it loses its last setting. */
  readonly lastRevisions: ExpiringMap<string>
  readonly users = new TurnsByUser<Turn>()
  readonly bySerial = new Map<number, Turn>()
  readonly idle = new Ranking<Turn>((a, b) => a.idleAt - b.idleAt || byId(a.titleId, b.titleId) || bySerial(a, b))
  /** The turns and cleanups that wait for a task slot. The first `dirty` of them are cleanups. */
  readonly ready = new Ranking<Turn>((a, b) => isCleanup(b) - isCleanup(a) || a.order - b.order)
  readonly deadlines = new Ranking<Turn>((a, b) => a.deadline - b.deadline || byName(a, b))
  /** The turns and cleanups that have a task slot. */
  readonly running = new Set<Turn>()
  /** The titles' backlogs, summed up by depth. */
  readonly backlogs = new Map<number, WorkAhead>()
  readonly rules: Rules = {}
  /** The stored options that each instance has declared, and the role that each option belongs to. */
  readonly instances = new Map<string, StoredOption[]>()
  readonly roles = new Map<StoredOption, Role>()
  /** For how long the events of a history that was dropped are still kept. */
  droppedHistory: Rules['history']
  waiting = 0
  dirty = 0
  /** Rises whenever a turn moves. */
  version = 0
  reorderings = 0
  taskMs = 0
  cleanupMs = 0
  concurrency = 1
  paused = false
  pauseReason: string | undefined
  pausedBy: string | undefined
  revision = '0'
  failures = 0
  /** Nobody is dropped as idle for one idle timeout from then. */
  graceFrom = -Infinity
  /** Since when tasks have been ready with none running. */
  unservedSince: number | undefined
  /** When there is next something to sweep. */
  due = Infinity
  /** The time of the latest operation, and how many there have been. */
  seenAt = 0
  edits = 0

  constructor (namespace: Namespace) {
    this.reasons = namespace.expiringMap(() => REASON_BYTES)
    this.cooldowns = namespace.expiringMap(() => 0)
    this.lines = namespace.map(({ bytes }) => TITLE_BYTES + bytes)
    this.titles = new Titles(namespace)
    this.events = new Events(namespace)
    this.lastRevisions = namespace.expiringMap<string>(bytesOf)
  }

  /** The titles that are in use. */
  keys (): Iterable<string> {
    return this.lines.keys()
  }

  get seated (): number {
    return this.ready.size + this.deadlines.size
  }

  /** Whether the queue has turns, a pause or settings to remember. */
  get mustLast (): boolean {
    const hasRules = this.roles.size > 0 || Object.values(this.rules).some((rule) => rule !== undefined)
    return this.waiting + this.seated > 0 || this.paused || hasRules || [...this.titles.ids()].length > 0
  }

  /** Whether the title has a turn or a setting. */
  has (titleId: string): boolean {
    return this.lines.get(titleId) !== undefined || this.titles.has(titleId)
  }

  standingOf (titleId: string): TitleStanding | undefined {
    const { origin, listed, configured, capacity } = this.titles.settingsOf(titleId)
    const { seated, waiting } = this.lineOf(titleId)
    if (origin === 'retired') return seated + waiting.size > 0 ? 'retiring' : 'retired'
    return (listed ?? origin) === undefined && (configured ?? capacity) !== undefined ? 'configured' : undefined
  }

  lineOf (titleId: string): Line {
    return this.lines.get(titleId) ?? NO_LINE
  }

  find ({ titleId, who }: TurnName): Turn | undefined {
    return this.lines.get(titleId)?.turns.get(who)
  }

  add (turn: Turn): void {
    const line = this.lines.get(turn.titleId) ?? new Line()
    line.turns.set(turn.who, turn)
    line.bytes += weigh(turn)
    this.lines.set(turn.titleId, line)
    this.bySerial.set(turn.serial, turn)
    this.users.add(turn)
    this.#index(turn, 'add')
  }

  remove (turn: Turn): void {
    this.setIdleAt(turn, Infinity)
    this.#index(turn, 'delete')
    this.users.delete(turn)
    this.bySerial.delete(turn.serial)
    const line = this.lineOf(turn.titleId)
    line.turns.delete(turn.who)
    line.bytes -= weigh(turn)
    if (line.turns.size === 0) this.lines.delete(turn.titleId)
    else this.lines.set(turn.titleId, line)
  }

  /** Changes a turn. Every field that an index goes by must be changed through this method. */
  update (turn: Turn, fields: Partial<Turn>): void {
    this.#index(turn, 'delete')
    this.#index(Object.assign(turn, fields), 'add')
  }

  setIdleAt (turn: Turn, at: number): void {
    if (at === turn.idleAt) return
    if (turn.idleAt !== Infinity) this.idle.delete(turn)
    turn.idleAt = at
    if (at !== Infinity) this.idle.add(turn)
  }

  #index (turn: Turn, action: 'add' | 'delete'): void {
    const line = this.lineOf(turn.titleId)
    const stage = STAGES[turn.stage]
    const sign = action === 'add' ? 1 : -1
    line[stage.section][action](turn)
    if (stage.inLine) this.waiting += sign
    if (stage.wantsSlot) this.ready[action](turn)
    if (stage.hasSlot) this.running[action](turn)
    if (stage.lapses) this.deadlines[action](turn)
    if (turn.stage === 'dirty') this.dirty += sign
    if (turn.stage === 'waiting' && (turn.needsTask || turn.needsCleanup)) this.#countBacklog(line, turn, sign)
  }

  #countBacklog (line: Line, { titleId, capacity }: Turn, sign: number): void {
    const turns = line.backlog[0] + sign
    this.#sumBacklog(line.backlog, -1)
    line.backlog = [turns, Math.min(turns, Math.max(1, this.titles.capacityOf(titleId) ?? capacity))]
    this.#sumBacklog(line.backlog, 1)
  }

  #sumBacklog ([turns, seats]: WorkAhead, sign: number): void {
    if (turns === 0) return
    const depthClass = Math.floor(Math.log(Math.ceil(turns / seats)) / Math.log(DEPTH_RATIO))
    const [allTurns, allSeats] = this.backlogs.get(depthClass) ?? [0, 0]
    if (allTurns + sign * turns === 0) this.backlogs.delete(depthClass)
    else this.backlogs.set(depthClass, [allTurns + sign * turns, allSeats + sign * seats])
  }
}

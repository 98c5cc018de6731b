// The operations of lua/, with the types of their replies and what each waits behind.
import { isRecord } from '../../common/options.js'
import { type Argument, type Operation, type Priority, rarely, Script } from '../../store/redis/script.js'
import type {
  Change, ConsumerList, Declared, Delivery, ExtendResult, LineSnapshot, ListedTitle, News, Note, PauseRefusal,
  Place, QueuePause, Refusal, StoredEvent, Task, UnitConflict, UserTurn, UserTurns, WaitingTitles
} from '../backend.js'
import type { TurnEndReason, TurnReleaseResult } from '../types.js'
import type { ListPage } from './listing.js'
import lua from './lua.generated.js'

/** The reply of lua/edit.lua. */
export interface Edit<Result> {
  news: News
  changes?: Change[]
  replacedRules?: true
  result: Result
  /** This is set if the operation has not run, because the queue is being repaired. There is no result then. */
  repairing?: true
}

/** The two ways to read turns: `peek` is cheap, and `look` is for when that will not do. */
export interface Read {
  peek: Operation<LineSnapshot | false>
  look: Operation<Edit<LineSnapshot>>
}

/** The parts of a queue's keys, in the order of lua/format.lua. */
export const PARTS = [
  'state', 'turns', 'lines', 'idle', 'ready', 'reasons', 'records', 'deadlines', 'stalled', 'data', 'endings',
  'backlogs', 'events'
]

/** Polls need only this many of the first parts. */
export const PEEKED_PARTS = 7

// Polls get a script of their own, since Redis defines all of a script's functions anew on every call.
const polls = new Script([lua.peek])
const edits = new Script([
  lua.turns, lua.tasks, rarely(lua.settings, lua.declarations, lua.listing, lua.history, lua.repair)
])

/**
 * All edits have the same keys, so the key cannot say which of them must keep their order. Only the edits of one turn
 * do, so that a release waits behind no other user's request. These are the edits whose own arguments start with a
 * title and who.
 */
const TURN_EDITS = new Set(['request', 'undoRequest', 'release', 'extend'])
/** Every edit takes this many arguments before its own. lua/edit.lua lists them. */
const COMMON_ARGUMENTS = 4
const turnOf = ([queue]: readonly string[], args: readonly Argument[]): string =>
  JSON.stringify([queue, ...args.slice(COMMON_ARGUMENTS, COMMON_ARGUMENTS + 2)])
const noSubject = (): undefined => undefined

/** Any edit can make a grant while it sweeps, or bring the rules, and is then durable whatever its result. */
function edit<Result> (
  name: string, priority: Priority, reliedOn: (result: Result) => boolean = () => false
): Operation<Edit<Result>> {
  return edits.operation<Edit<Result>>(name, {
    priority,
    subject: TURN_EDITS.has(name) ? turnOf : noSubject,
    fenced: true,
    durable: ({ news, replacedRules, repairing, result }) =>
      news.granted === true || replacedRules === true || (repairing === undefined && reliedOn(result))
  })
}

export const showsGrant = (snapshot: LineSnapshot): boolean => snapshot.turns.some((turn) => turn.stage === 'granted')
export const tellsOfHold = ({ news, result }: Edit<unknown>): boolean =>
  news.granted === true || (isSnapshot(result) && showsGrant(result))
const isSnapshot = (result: unknown): result is LineSnapshot => isRecord(result) && Array.isArray(result.turns)
const showsHolder = (title: ListedTitle): boolean => title.holders !== undefined
const always = (): boolean => true

function read (priority: Priority): Read {
  const peek = polls.operation<LineSnapshot | false>('peek', { idempotent: true, priority, subject: noSubject })
  return { peek, look: edit('look', priority, showsGrant) }
}

/** What lua/history.lua may answer in place of a result. */
type Kept<Result> = Result | 'off' | 'again'

export const operations = {
  check: read('new'),
  look: read('promised'),
  keepHold: read('renewal'),
  touch: polls.operation<true>('touch', { idempotent: true, priority: 'renewal' }),
  request: edit<LineSnapshot | Refusal | { refused: 'no-room' }>('request', 'new', (result) => 'turns' in result),
  undoRequest: edit<undefined>('undoRequest', 'promised'),
  release: edit<TurnReleaseResult>('release', 'promised'),
  extend: edit<ExtendResult>('extend', 'promised', (result) => result !== undefined),
  start: edit<Task | undefined>('start', 'promised', (task) => task !== undefined),
  prolong: edit<boolean>('prolong', 'renewal', always),
  finish: edit<undefined>('finish', 'promised'),
  setPaused: edit<PauseRefusal | 'again' | undefined>('setPaused', 'promised', always),
  setUnits: edit<undefined>('setUnits', 'promised', always),
  configure: edit<UnitConflict | 'changed' | undefined>('configure', 'promised', always),
  updateTitles: edit<undefined>('updateTitles', 'promised', always),
  declare: edit<Declared>('declare', 'promised'),
  tick: edit<undefined>('tick', 'promised'),
  startGrace: edit<undefined>('tick', 'renewal'),
  revokeGrace: edit<undefined>('revokeGrace', 'promised'),
  list: edit<ListPage>('list', 'new', ({ titles = [] }) => titles.some(showsHolder)),
  queuePause: edit<QueuePause>('queuePause', 'new'),
  waitingTitles: edit<WaitingTitles>('waitingTitles', 'promised'),
  line: edit<Place[] | undefined>('line', 'new'),
  turnsOf: edit<UserTurns>('turnsOf', 'new'),
  turnOf: edit<UserTurn | TurnEndReason | undefined>('turnOf', 'new'),
  history: edit<Kept<{ events?: StoredEvent[] }>>('history', 'new'),
  notes: edit<Kept<{ notes?: Note[] }>>('notes', 'new'),
  // A consumer must not act on an event that a failover could still take back.
  consume: edit<Kept<Delivery>>('consume', 'promised', (result) => typeof result === 'object' && 'events' in result),
  consumers: edit<Kept<ConsumerList>>('consumers', 'new')
}

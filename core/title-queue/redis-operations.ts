// The operations of lua/, with the types of their replies and what each waits behind.
import { isRecord } from '../common/options.js'
import type { Argument } from '../store/redis/call.js'
import { type Operation, type Priority, rarely, Script } from '../store/redis/script.js'
import type {
  Change, ConsumerList, Declared, Delivery, ExtendResult, LineSnapshot, ListedTitle, Listing, News, Place, Refusal,
  StoredEvent, Task, UnitConflict, UserTurn
} from './backend.js'
import lua from './lua.generated.js'
import type { TurnReleaseResult } from './types.js'

/** The reply of lua/step.lua. */
export interface Step<Result> {
  news: News
  changes?: Change[]
  replacedRules?: true
  result: Result
}

/** The two ways to read turns: `peek` is cheap, and `look` is for when that will not do. */
export interface Read {
  peek: Operation<LineSnapshot | false>
  look: Operation<Step<LineSnapshot>>
}

/** In the order of lua/format.lua. */
export const PARTS = [
  'state', 'turns', 'lines', 'idle', 'ready', 'reasons', 'records', 'deadlines', 'stalled', 'data', 'endings',
  'backlogs', 'events'
]

/** Polls need only the first of them. */
export const PEEKED_PARTS = 7

// Polls get a script of their own, since Redis defines all of a script's functions anew on every call.
const polls = new Script([lua.peek])
const steps = new Script([lua.turns, lua.tasks, rarely(lua.settings, lua.declarations, lua.listing, lua.history)])

/**
 * All steps have the same keys, so it is those for one turn that keep their order, and a release waits behind no other
 * user's request. After the four arguments that every step has, these have a title and who.
 */
const TURN_STEPS = new Set(['request', 'undoRequest', 'release', 'extend'])
const turnOf = (_: unknown, [topic, , , , titleId, who]: readonly Argument[]): string =>
  JSON.stringify([topic, titleId, who])
const noSubject = (): undefined => undefined

/** Any step can make a grant while it sweeps, or bring the rules, and is then durable whatever its result. */
function step<Result> (
  name: string, priority: Priority, reliedOn: (result: Result) => boolean = () => false
): Operation<Step<Result>> {
  return steps.operation<Step<Result>>(name, {
    priority,
    subject: TURN_STEPS.has(name) ? turnOf : noSubject,
    fenced: true,
    durable: ({ news, replacedRules, result }) => news.granted === true || replacedRules === true || reliedOn(result)
  })
}

export const showsGrant = (snapshot: LineSnapshot): boolean => snapshot.turns.some((turn) => turn.stage === 'granted')
export const tellsOfHold = ({ news, result }: Step<unknown>): boolean =>
  news.granted === true || (isSnapshot(result) && showsGrant(result))
const isSnapshot = (result: unknown): result is LineSnapshot => isRecord(result) && Array.isArray(result.turns)
const showsHolder = (title: ListedTitle): boolean => title.holders !== undefined
const always = (): boolean => true

function read (priority: Priority): Read {
  const peek = polls.operation<LineSnapshot | false>('peek', { idempotent: true, priority, subject: noSubject })
  return { peek, look: step('look', priority, showsGrant) }
}

/** What lua/history.lua may answer in place of a result. */
type Kept<Result> = Result | 'off' | 'again'

export const operations = {
  check: read('new'),
  look: read('promised'),
  keepHold: read('renewal'),
  touch: polls.operation<true>('touch', { idempotent: true, priority: 'renewal' }),
  request: step<LineSnapshot | Refusal | { refused: 'no-room' }>('request', 'new', (result) => 'turns' in result),
  undoRequest: step<undefined>('undoRequest', 'promised'),
  release: step<TurnReleaseResult>('release', 'promised'),
  extend: step<ExtendResult>('extend', 'promised', (result) => result !== undefined),
  start: step<Task | undefined>('start', 'promised', (task) => task !== undefined),
  prolong: step<boolean>('prolong', 'renewal', always),
  finish: step<undefined>('finish', 'promised'),
  setPaused: step<'unknown-unit' | undefined>('setPaused', 'promised', always),
  setUnits: step<undefined>('setUnits', 'promised', always),
  configure: step<UnitConflict | undefined>('configure', 'promised', always),
  updateTitles: step<undefined>('updateTitles', 'promised', always),
  declare: step<Declared>('declare', 'promised'),
  tick: step<undefined>('tick', 'promised'),
  keepPlaces: step<undefined>('tick', 'renewal'),
  revokeGrace: step<undefined>('revokeGrace', 'promised'),
  list: step<Listing & { more?: true }>('list', 'new', ({ titles = [] }) => titles.some(showsHolder)),
  summary: step<{ now: number, title: ListedTitle }>('summary', 'new', ({ title }) => showsHolder(title)),
  line: step<Place[] | undefined>('line', 'new'),
  turnsOf: step<{ turns?: UserTurn[] }>('turnsOf', 'new'),
  history: step<Kept<{ events?: StoredEvent[] }>>('history', 'new'),
  // A consumer must not act on an event that a failover could still take back.
  consume: step<Kept<Delivery>>('consume', 'promised', (result) => typeof result === 'object' && 'events' in result),
  consumers: step<Kept<ConsumerList>>('consumers', 'new')
}

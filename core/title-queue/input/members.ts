// A turn is a plain object, and callers spread their own objects and the queue's into it. So a member that a method has
// no use for cannot simply be refused. This file refuses those that a caller could expect to matter.
import { describe, InvalidId, InvalidOption } from '../../common/errors.js'
import { isRecord } from '../../common/options.js'
import type { TurnId } from '../types.js'
import { toFence } from './ids.js'

/** The members that a method would ignore, each with the advice that its refusal gives. */
export type Ignored = ReadonlyMap<string, string>

function ignored (...groups: [names: string[], advice: string][]): Ignored {
  return new Map(groups.flatMap(([names, advice]) => names.map((name) => [name, advice] as const)))
}

const AS_OPTION = 'pass it in the options, which are the last argument'
const BY_FENCE: [string[], string] = [['unit'], 'name a hold by its fence']
const forJoining = (options: string[], others: string[]): Ignored => ignored(
  [['unit', 'units'], 'a caller cannot choose a unit, so give a special one a title of its own'],
  [['fence'], 'a request is for a new grant'],
  [['hold', 'maxHold', 'ttl', 'capacity'], 'the queue\'s options decide that'],
  [options, AS_OPTION],
  [others, 'this method has no such option']
)

export const IGNORED = {
  request: forJoining(['priority', 'idleTimeout'], ['wait', 'signal']),
  run: forJoining(['priority', 'wait', 'signal'], ['idleTimeout']),
  check: ignored(BY_FENCE, [['wait', 'signal'], AS_OPTION]),
  watch: ignored(BY_FENCE, [['signal'], AS_OPTION]),
  end: ignored(BY_FENCE, [['reason'], 'the queue itself says why a turn ended']),
  extend: ignored(BY_FENCE, [['by', 'duration', 'hold', 'ttl', 'expiresAt'], 'pass a duration as the second argument']),
  guard: ignored(BY_FENCE)
}

const EVENT_TYPES: unknown[] = ['queued', 'granted', 'ended']
const MISSPELT = /^(turn[_-]?id|fence)$/i

/** Whether the member came with a status, hold, task, event or place in line of the queue, and so asks for nothing. */
function onlyDescribes (turn: Record<string, unknown>, name: string): boolean {
  const isTaskOrEvent = turn.attempt !== undefined || EVENT_TYPES.includes(turn.type)
  switch (name) {
    case 'unit':
    case 'expiresAt':
    case 'signal':
      return turn.fence !== undefined || isTaskOrEvent
    case 'fence':
      return (turn.remainingMs ?? turn.signal) !== undefined || isTaskOrEvent
    case 'reason':
      return turn.status === 'none' || isTaskOrEvent
    default:
      return name === 'priority' && turn.position !== undefined
  }
}

/** Gives the fence that the caller of a read has named. One that came with a status only tells how things stood. */
export function namedFence (turn: TurnId): number | undefined {
  return isRecord(turn) && turn.fence !== undefined && !onlyDescribes(turn, 'fence') ? toFence(turn.fence) : undefined
}

/**
 * Refuses the members of a turn that the method would ignore, unless the call's `options` have them too. Turns often
 * come from a client, so a fault is a 400.
 */
export function checkMembers (turn: unknown, members: Ignored, options?: unknown): void {
  if (!isRecord(turn)) throw new InvalidId(`A turn must be an object with userId and titleId, not ${describe(turn)}`)
  for (const name in turn) {
    if (name === 'userId' || name === 'titleId' || name === 'turnId' || turn[name] === undefined) continue
    const advice = members.get(name)
    if (advice !== undefined && !onlyDescribes(turn, name) && !(isRecord(options) && name in options)) {
      throw new InvalidId(`${describe(name)} would be ignored in this turn; ${advice}`)
    }
    if (name === 'fence' || !MISSPELT.test(name)) continue
    const spelling = /^f/i.test(name) ? 'fence' : 'turnId'
    if (turn[spelling] === undefined) throw new InvalidId(`${describe(name)} must be spelt ${spelling}`)
  }
}

/**
 * The methods that end a turn take no options. A fence that was passed there would be ignored, and let them end a newer
 * hold.
 */
export function refuseOptions (method: string, options: unknown): void {
  if (isRecord(options)) throw new InvalidOption(`${method}() takes no options; write ${method}({ ...turn, fence })`)
}

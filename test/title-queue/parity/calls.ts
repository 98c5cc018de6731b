// Random sequences of calls on a queue's backend.
import fc from 'fast-check'
import type { Rules } from '../../../core/title-queue/backend.js'
import { toWho } from '../../../core/title-queue/input/who.js'

export const HOUR = 3_600_000
// Each ID is the start of another, which stored names must keep apart.
export const TITLES = ['A', 'Ah']
const USERS = ['u', 'u1', 'u12', 'ü', 'üw']
const UNITS = ['p', 'p1', 'é', 'A']

/** A plain queue has no rules, units, priorities or turn IDs, and so takes the shortcuts for that on Redis. */
export type Kind = 'plain' | 'lab'

export const whosOf = (kind: Kind): string[] =>
  kind === 'plain' ? USERS : [...USERS, toWho('u', '1'), toWho('u', '12'), toWho('u1', '2')]

const titleId = fc.constantFrom(...TITLES)
const duration = fc.constantFrom(15, 15, 40, 100, HOUR, HOUR)
const durationOrZero = fc.oneof({ weight: 1, arbitrary: fc.constant(0) }, { weight: 3, arbitrary: duration })
const maybe = <Value>(arbitrary: fc.Arbitrary<Value>) => fc.option(arbitrary, { nil: undefined, freq: 2 })
const unitList = fc.shuffledSubarray(UNITS, { maxLength: 3 }).map((units) => JSON.stringify(units))
const lastError = maybe(fc.constant('no'))
const listOrOff = fc.oneof({ weight: 5, arbitrary: unitList }, { weight: 1, arbitrary: fc.constant('') })

/** Calls with one of `types`, which may be repeated. */
const calls = (weight: number, types: string | string[], fields = {}) =>
  ({ weight, arbitrary: fc.record({ type: fc.constantFrom(...[types].flat()), ...fields }) })

function callsOf (kind: Kind) {
  const rich = <Value>(arbitrary: fc.Arbitrary<Value>, plain: Value) => kind === 'lab' ? arbitrary : fc.constant(plain)
  const whos = whosOf(kind)
  const name = fc.record({ titleId, who: fc.constantFrom(...whos) })
  const mostly = rich(fc.constantFrom(true, true, true, false), true)
  const common = [
    calls(10, 'request', {
      name,
      settings: fc.record({
        data: fc.constantFrom('', '{"a":[]}', '"é"'),
        hold: duration,
        stretch: durationOrZero,
        capacity: fc.integer({ min: 1, max: 3 }),
        idleTimeout: durationOrZero,
        needsTask: fc.boolean(),
        stopTimeout: rich(fc.oneof(fc.constant(0), duration), 0),
        priority: rich(fc.constantFrom(0, 0, 0, 1, 1, 300, 1000, -1, -1000), 0)
      }),
      limits: fc.record({
        maxWaiters: fc.constantFrom(100, 100, 3),
        maxPerUser: fc.constantFrom(0, 0, 1),
        onlyNew: fc.constantFrom(false, false, true),
        units: rich(maybe(maybe(maybe(fc.tuple(listOrOff, fc.boolean())))), undefined),
        title: rich(fc.constantFrom(undefined, undefined, 'any', 'any', 'any', 'any', 'configured', 'none'), undefined)
      })
    }),
    calls(4, ['release', 'kick', 'release the first grant', 'release the last grant'], { name }),
    calls(2, 'extend', { name, by: maybe(duration) }),
    calls(2, ['pause', 'resume', 'resume', 'tick'], { reason: rich(fc.constantFrom('', 'é'), '') }),
    calls(kind === 'plain' ? 6 : 9, 'start', {
      ttl: duration, attempts: fc.integer({ min: 1, max: 2 }), pauseAfter: fc.nat(2), prepares: mostly, cleans: mostly
    }),
    calls(2, 'prolong', { pick: fc.nat(1), ttl: duration }),
    calls(kind === 'plain' ? 4 : 8, 'finish', {
      pick: fc.nat(1),
      outcome: fc.constantFrom('done', 'done', 'done', 'failed', 'failed', 'lost', 'unstarted'),
      stillRunning: fc.constantFrom(false, false, false, true)
    }),
    calls(4, 'look', { titleId, whos: fc.subarray(whos, { minLength: 1 }) }),
    calls(1, ['check', 'keepHold'], { name }),
    calls(2, ['line', 'summary'], { titleId }),
    calls(2, 'sleep', { ms: fc.integer({ min: 5, max: 25 }) })
  ]
  if (kind === 'plain') return fc.oneof(...common)
  return fc.oneof(
    ...common,
    calls(4, ['pause', 'resume', 'resume', 'resume'], {
      by: maybe(fc.constant('op')),
      target: fc.record({ titleId: maybe(titleId), unit: maybe(fc.constantFrom(...UNITS)) }),
      reason: fc.constantFrom('', 'cracked')
    }),
    calls(3, 'stop', { pick: fc.nat(2), by: fc.constantFrom('fence', 'serial') }),
    calls(1, 'waitingTitles'),
    calls(1, 'setUnits', { titleId, list: listOrOff, replace: fc.boolean() }),
    calls(2, 'configure', {
      titleId, capacity: maybe(fc.integer({ min: 1, max: 3 })), list: maybe(unitList), named: fc.boolean()
    }),
    calls(2, 'updateTitles', { titleId, update: fc.constantFrom('retire', 'retire', 'name', 'unlist', 'forget') }),
    // The sender of a sequence has every rule, and would store again any that was dropped.
    calls(2, 'declare', {
      instance: fc.constantFrom('i', 'j'),
      role: fc.constantFrom('app', 'worker'),
      has: fc.subarray(['units', 'titles']),
      gone: fc.subarray(['i', 'j']),
      drop: fc.subarray(['units', 'titles'])
    }),
    calls(1, 'notes', { titleId: maybe(titleId) }),
    calls(1, 'history', { titleId: maybe(titleId), userId: maybe(fc.constantFrom(...USERS)), older: fc.boolean() }),
    calls(3, 'consume', { consumer: fc.constantFrom('c', 'ç'), handled: fc.nat(4), lastError }),
    calls(1, 'consumers')
  )
}

const rules: fc.Arbitrary<Rules> = fc.record({
  cleanup: fc.constantFrom(true, true, false),
  holderIdleTimeout: fc.constantFrom(false, 25, HOUR),
  cooldown: fc.constantFrom(false, false, 30, HOUR),
  history: fc.constantFrom(false, 60, HOUR, HOUR),
  maxHistory: fc.constantFrom(1, 6, 1000)
})

/** A queue's rules, and the calls on it. Most labs begin with units. */
export function sequencesOf (kind: Kind) {
  const [minLength, maxLength] = kind === 'plain' ? [20, 80] : [40, 120]
  const sequence = fc.array(callsOf(kind), { minLength, maxLength, size: 'max' })
  if (kind === 'plain') return fc.record({ rules: fc.constant(undefined), calls: sequence })
  const units = [['A', '["p","p1"]'], ['Ah', '["é"]']].map(([titleId, list]) => ({ type: 'setUnits', titleId, list }))
  const start = fc.constantFrom([], units.slice(0, 1), units, units)
  // Long lines that move by releases show the order best, and chance alone makes few of them.
  const plain = (call) => call.type !== 'request'
    ? call
    : { ...call, settings: { ...call.settings, needsTask: false, idleTimeout: 0, hold: 40, capacity: 1 } }
  const some = fc.oneof(sequence, sequence, sequence.map((list) => list.map(plain)))
  return fc.record({ rules, calls: fc.tuple(start, some).map((parts) => parts.flat()) })
}

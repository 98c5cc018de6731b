import { readFileSync } from 'node:fs'
import t from 'tap'
import { check } from './checker.js'
import { faults } from './faults.js'
import { faultsOf } from './table.js'
import { topologies } from './topologies.js'

const hold = (at, until, fence, rest = {}) => ({
  type: 'hold',
  key: 'k',
  permits: 1,
  askedAt: 0,
  at,
  until,
  fence,
  ...rest
})
const run = (at, name, rerun) => ({ type: 'run', id: 'id', run: name, rerun, valid: true, askedAt: at, at })
const ran = (at, rest) => ({ type: 'ran', run: 'a', at, validUntil: at, threw: false, stored: true, ...rest })
const step = (at, step, run = 'a') => ({ type: 'step', step, id: 'id', run, askedAt: at, at })
const answer = (at, run?) => ({ type: 'answer', id: 'id', run, askedAt: at, at })
const lent = { key: 'k', fence: 1, askedAt: 0 }
const handle = (at, call, held, rest = {}) => ({ type: 'handle', ...lent, call, held, sentAt: at, at, ...rest })
const copy = (at) => ({ type: 'copy', ...lent, at })
const releasing = (at) => ({ type: 'releasing', ...lent, at })
const use = (at, rest = {}) => ({ type: 'use', key: 'k', limit: 1, askedAt: at, at, ...rest })
const blocked = { type: 'blocked', key: 'k', askedAt: 1, at: 2, until: 100 }
const tried = (at, allowed, remaining) => ({ type: 'tried', key: 'k', allowed, remaining, askedAt: at, at })
const served = (asked, at, priority) =>
  ({ type: 'served', key: 'k', priority, askedAt: asked, at, epoch: { asked, queued: asked + 1, served: at } })
const recovery = (resumedAt, oneLine) => ({ type: 'recovery', fault: 0, workload: 'w', at: 0, resumedAt, oneLine })
const used = (at, turn) => ({ type: 'used', unit: 'p', turn, askedAt: at, at })
const cleaned = (askedAt, at) => ({ type: 'cleaned', unit: 'p', askedAt, at })
const stopping = { type: 'stopping', unit: 'p', turn: 'a', askedAt: 0, at: 1, until: 5, safeUntil: 9 }
const delivered = (at, id, rest) => ({ type: 'delivered', consumer: 'bot', id, askedAt: 0, at, until: at, ...rest })
const kept = (...ids) => ({ type: 'kept', ids, consumers: ['bot'], askedAt: 0, at: 99 })
/** The events of a title with one unit, each as its change, its turn and its priority. */
const line = (...changes) => changes.map(([change, turn, priority = 0], i) => {
  const unit = change === 'queued' ? undefined : 'p'
  return delivered(i, `${i}`, { titleId: 'one unit', change, turn, priority, unit })
})
const fault = (name, at) => ({ type: 'fault', fault: name, at, until: at + 1 })
const broken = (history, topology = 'single') => check(history, topology, 1000).violations.map(({ promise }) => promise)

const forgeries = [
  ['holders', [hold(1, 9, 1), hold(5, 6, 2)]],
  ['holders', [hold(1, 9, 1, { permits: 2 }), hold(2, 9, 2, { permits: 5 }), hold(3, 9, 3, { permits: 5 })]],
  ['holders', [hold(1, 2, 2), hold(5, 6, 1)]],
  ['fences', [hold(1, undefined, 2), hold(5, 6, 1, { askedAt: 4 })]],
  ['fences', [hold(1, undefined, 1), hold(5, 6, 1)]],
  ['handles', [hold(1, 1, 1), handle(2, 'restore', true, { found: { key: 'k', fence: 2 } })]],
  ['handles', [hold(1, 1, 1), handle(2, 'restore', false), copy(3)]],
  ['handles', [hold(1, 1, 1), hold(5, 5, 2), handle(6, 'restore', true, { found: lent })]],
  ['handles', [hold(1, 1, 1), hold(5, 5, 2), handle(6, 'extend', true)]],
  ['handles', [hold(1, 1, 1), hold(5, 5, 2), handle(6, 'release', true)]],
  ['handles', [hold(1, 1, 1), hold(5, 5, 3), handle(6, 'release', true), hold(9, undefined, 2)]],
  ['handles', [hold(1, 1, 1), hold(5, 5, 2), copy(6)]],
  ['handles', [hold(1, 1, 1), hold(5, 5, 2), releasing(6), copy(7)]],
  ['handles', [hold(1, 1, 1), releasing(4), hold(5, 5, 2), copy(1006)]],
  ['register', [{ type: 'write', key: 'k', value: 1, at: 1 }, { type: 'write', key: 'k', value: 1, at: 2 }]],
  ['order', [hold(5, 6, 1, { askedAt: 3, queuedBy: 4 }), hold(7, 8, 2, { askedAt: 1, queuedBy: 2 })]],
  ['order', [hold(1, 4, 1), hold(5, 6, 2, { priority: 0 }), hold(7, 8, 3, { queuedBy: 3, priority: 1 })]],
  ['order', [served(10, 20, 0), served(1, 30, 0)]],
  ['order', [served(1, 20, 0), served(10, 30, 1)]],
  ['once', [run(1, 'a', false), ran(2, { threw: true }), run(5000, 'b', false)]],
  ['once', [run(1, 'a', true), ran(2), run(5000, 'b', true)]],
  ['once', [run(1, 'a', true), run(500, 'b', true)]],
  ['once', [{ type: 'outcome', id: 'id', run: 'of another', askedAt: 1, at: 2 }]],
  ['commit', [step(1, 'effect'), step(5000, 'effect', 'b')]],
  ['commit', [step(1, 'began', 'b'), step(2, 'effect'), answer(3, 'b')]],
  ['commit', [answer(3, 'of another')]],
  ['retry', [step(1, 'began')]],
  ['retry', [step(1, 'began'), step(2, 'committing')]],
  ['retry', [step(1, 'began'), answer(5000)]],
  ['quota', [use(1), use(2)]],
  ['quota', [0, 150, 240].map((at) => use(at, { window: 100 }))],
  ['quota', [0, 500, 590].map((at) => use(at, { refillMs: 100 }))],
  ['blocks', [blocked, tried(5, true, 9)]],
  ['blocks', [blocked, tried(5, false, 9), tried(6, false, 8)]],
  ['charges', [{ type: 'charged', key: 'k', allowed: false, used: [5, 6], askedAt: 1, at: 2 }]],
  ['tasks', [{ type: 'task', at: 1, until: 5 }, { type: 'task', at: 2, until: 3 }]],
  ['turns', [
    { type: 'queued', userId: 'u', askedAt: 1, at: 2 },
    { type: 'ended', userId: 'u', reason: 'not-requested', at: 3 }
  ]],
  ['units', [used(1, 'a'), used(2, 'b')]],
  ['units', [used(1, 'a'), used(3, 'a'), cleaned(2, 4), used(5, 'b')]],
  ['stopping', [stopping, cleaned(2, 3)]],
  ['stopping', [stopping, used(4, 'b')]],
  ['priority', line(['queued', 'a'], ['queued', 'b'], ['granted', 'b'])],
  ['priority', line(['queued', 'a'], ['queued', 'b', 1], ['ended', 'holder'], ['granted', 'a'])],
  ['events', [delivered(1, '2'), delivered(2, '1')]],
  ['events', [delivered(1, '1'), kept('1', '2')]],
  ['events', [delivered(1, '1', { until: 5 }), delivered(2, '1')]],
  ['events', [hold(1, 2, 7, { key: 'unit p' }), kept()]],
  ['progress', [recovery(10, false), recovery(2001, false)]],
  ['progress', [recovery(2001, true), recovery(2001, true)]],
  ['progress', [recovery(10, true), recovery(undefined, true)]],
  ['cleanup', [{ type: 'leftover', key: 'k', at: 1 }]]
]

t.test('a forged history breaks each documented promise, and only that one', async (t) => {
  for (const [promise, history] of forgeries) t.same(broken(history), [promise])
  const page = readFileSync(new URL('../../docs/reference/guarantees.md', import.meta.url), 'utf8')
  const documented = page.split('### What each mode')[0].match(/(?<=^\| )\w+/gm).slice(1)
  t.same([...new Set(forgeries.map(([promise]) => promise))], documented)
})

t.test('work with rerun may follow work that threw, or whose claim lapsed', async (t) => {
  t.same(broken([run(1, 'a', true), ran(2, { threw: true }), run(3, 'b', true)]), [])
  t.same(broken([run(1, 'a', true), run(1001, 'b', true)]), [])
})

t.test('a copy of a released lease may stay valid for a ttl, and a call may cross the next grant', async (t) => {
  t.same(broken([hold(1, 1, 1), releasing(4), handle(4, 'restore', false, { at: 5 }), hold(5, 5, 2), copy(1005)]), [])
  t.same(broken([hold(1, 1, 1), releasing(4), hold(5, 5, 2), handle(6, 'release', true, { sentAt: 4 })]), [])
})

t.test('a run that did not get past commit() may be followed by another, or leave its ID unknown', async (t) => {
  t.same(broken([step(1, 'began'), step(2, 'committing'), step(3, 'effect', 'b'), answer(4, 'b')]), [])
  t.same(broken([step(1, 'began'), step(2, 'committing'), answer(5000)]), [])
})

t.test('an event may come again, a clean unit may be used, and a seated turn is not displaced', async (t) => {
  t.same(broken([delivered(1, '1'), delivered(2, '2'), delivered(3, '1'), kept('1', '2')]), [])
  t.same(broken([used(1, 'a'), cleaned(2, 3), used(4, 'b')]), [])
  t.same(broken(line(['queued', 'a'], ['ended', 'holder'], ['queued', 'b', 1], ['granted', 'a'])), [])
})

t.test('a higher priority may pass, and a use may cross the start or the end of a block', async (t) => {
  t.same(broken([served(10, 20, 1), served(1, 30, 0)]), [])
  t.same(broken([hold(5, 6, 1, { askedAt: 3, queuedBy: 4, priority: 1 }), hold(7, 8, 2, { queuedBy: 2 })]), [])
  t.same(broken([tried(1, true, 9), blocked, tried(5, false, 8), tried(101, true, 7)]), [])
})

t.test('only a loss of data that the table lists, between the two events, lets a broken promise pass', async (t) => {
  t.same(broken([use(1), fault('restart without persistence', 5), use(9)]), [])
  t.same(broken([use(1), use(2), fault('restart without persistence', 5)]), ['quota'])
  t.same(broken([use(1), fault('black hole', 5), use(9)]), ['quota'])
  t.same(broken([use(1), fault('Sentinel failover', 5), use(9)], 'Sentinel'), [])
  t.same(broken([use(1), fault('Sentinel failover', 5), use(9)], 'Sentinel with replicas: 1'), ['quota'])
})

t.test('an overload counts only if the store refused work during it', async (t) => {
  const flood = (at, refused) => ({ type: 'flood', made: 100, refused, at })
  const strikes = (...floods) =>
    check([hold(1, 30, 1), fault('overload', 20), ...floods, hold(31, 32, 2)], 'single', 1000).strikes
  t.same(strikes(flood(20.5, 1)), ['overload'])
  t.same(strikes(flood(20.5, 0), flood(25, 1)), [])
})

t.test('the table and the harness have the same faults', async (t) => {
  const listed = new Set(Object.keys(topologies).flatMap((topology) => [...faultsOf(topology).keys()]))
  t.same([...listed].sort(), Object.keys(faults).sort())
})

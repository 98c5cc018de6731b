import t from 'tap'
import { ignore } from '../../core/common/promises.js'
import { Call } from '../../core/store/redis/call.js'
import { SendQueue } from '../../core/store/redis/flow/send-queue.js'
import { SendWindow } from '../../core/store/redis/flow/send-window.js'
import { Script } from '../../core/store/redis/script.js'

// The rules of flow control, on a time that the test sets. flow.test.ts has them on a real Redis.

const STORE_TIMEOUT = 5000
const tag = { prefix: '', fenceCounter: '' }
const script = new Script([])
const operations = {
  renewal: script.operation('renewal', { priority: 'renewal' }),
  promised: script.operation('promised'),
  new: script.operation('new', { priority: 'new' }),
  otherFeature: new Script([]).operation('otherFeature', { priority: 'new' })
}

function start () {
  const sent: { call: Call, at: number, waited: number }[] = []
  const refused: { call: Call, at: number, waited: number, why: string }[] = []
  const madeAt = new Map()
  const state = { time: 1, keys: 0 }
  const entry = (call) => ({ call, at: state.time, waited: state.time - madeAt.get(call) })
  const queue = new SendQueue(tag, new SendWindow(), {
    send: (call, _, window) => {
      window.add(call)
      onWire.push(call)
      sent.push(entry(call))
    },
    refuse: (call, why) => refused.push({ ...entry(call), why })
  }, STORE_TIMEOUT)
  const onWire: Call[] = []

  function add (kind: keyof typeof operations, key = `key${state.keys++}`, value = ''): Call {
    const call = new Call(operations[kind], tag, [key], [value])
    call.promise.catch(ignore)
    madeAt.set(call, state.time)
    queue.arrivals.push(call)
    return call
  }

  /** Lets 50 ms pass, in which Redis answers `answers` calls. */
  function step (answers: number): void {
    queue.admit(state.time, false)
    state.time += 50
    for (const call of onWire.splice(0, answers)) queue.window.remove(call)
    for (const lane of ['renewal', 'promised', 'new', 'large'] as const) while (queue.sendFrom(lane, state.time));
    queue.review(state.time)
  }

  /** Each step answers `capacity` calls and offers `offered` new ones. */
  function run (seconds: number, offered: number, capacity: number): void {
    for (let i = 0; i < seconds * 20; i++) {
      for (let n = 0; n < offered; n++) add('new')
      step(capacity)
    }
  }
  return { queue, sent, refused, state, add, step, run }
}

/** Prompt answers widen the window, until it is Redis that sets the pace. */
function widen (window: SendWindow): void {
  for (let answer = 0; answer < 10; answer++) {
    window.onAnswer(0, 0)
    window.resize()
  }
}

t.test('renewals go first, then promised calls, then new work', async (t) => {
  const { sent, add, step } = start()
  const [third, second, first] = [add('new'), add('promised'), add('renewal')]
  step(0)
  t.strictSame(sent.map(({ call }) => [first, second, third].indexOf(call)), [0, 1, 2])
})

t.test('a call that goes ahead takes the earlier calls for its key along, and a renewal does not', async (t) => {
  const { sent, add, step } = start()
  const calls = [add('new', 'other'), add('new', 'k'), add('new', 'k'), add('promised', 'k'), add('new', 'k')]
  calls.push(add('renewal', 'k'))
  step(0)
  t.strictSame(sent.map(({ call }) => calls.indexOf(call)), [5, 1, 2, 3, 0, 4])
})

t.test('large values hold up only the calls for their own keys, and wait for as long as they move', async (t) => {
  const { sent, refused, add, step } = start()
  const large = Array.from({ length: 200 }, (_, key) => add('promised', `large${key}`, 'x'.repeat(2 ** 20)))
  const calls = [add('new', 'large199'), add('renewal', 'large199'), add('new', 'other')]
  step(0)
  t.strictSame(sent.map(({ call }) => [...calls, large[0]].indexOf(call)), [1, 2, 3])
  for (let i = 0; i < 210; i++) step(1)
  t.equal(sent.at(-1)?.call, calls[0])
  t.equal(sent.at(-2)?.call, large[199])
  t.ok(Number(sent.at(-1)?.waited) > STORE_TIMEOUT)
  t.equal(refused.length, 0)
})

t.test('large values are given up once nothing has moved for a whole storeTimeout', async (t) => {
  const { refused, add, step } = start()
  for (let i = 0; i < 3; i++) add('promised', undefined, 'x'.repeat(2 ** 20))
  for (let i = 0; i < 110; i++) step(0)
  t.match(refused, [{ why: 'timedOut', waited: STORE_TIMEOUT + 50 }, { why: 'timedOut' }])
})

t.test('a burst that can be served in time is served, however many calls it has', async (t) => {
  const { queue, sent, refused, add, run } = start()
  widen(queue.window)
  for (let i = 0; i < 75_000; i++) add('new')
  run(5, 0, 900)
  t.equal(sent.length, 75_000)
  t.equal(refused.length, 0)
})

t.test('most of a burst that cannot be served is refused as soon as the pace is known', async (t) => {
  const { sent, refused, add, run } = start()
  for (let i = 0; i < 100_000; i++) add('new')
  run(6, 0, 100)
  t.equal(sent.length + refused.length, 100_000)
  t.ok(sent.length > 100 * 20 * 4.4)
  t.ok(refused.filter(({ waited }) => waited < 1000).length > 70_000)
})

t.test('an overload may use the whole storeTimeout at first, and is then held to a second', async (t) => {
  const { sent, refused, state, run } = start()
  run(20, 300, 100)
  const longestWait = (from: number, to: number): number =>
    sent.reduce((most, { at, waited }) => at >= from && at < to ? Math.max(most, waited) : most, 0)
  t.ok(longestWait(0, 10_000) > 4000)
  t.ok(longestWait(0, 10_000) <= STORE_TIMEOUT)
  t.ok(longestWait(12_000, 20_000) <= 1000)
  t.ok(sent.length >= 100 * 20 * 20, 'Redis never ran out of work')
  const late = refused.filter(({ waited, why }) => waited > 0 || why !== 'overloaded')
  t.ok(late.length < refused.length / 50, 'refusals come at once')

  run(3, 10, 100)
  refused.length = 0
  const burstAt = state.time
  run(2, 200, 100)
  run(3, 0, 100)
  t.equal(refused.length, 0, 'a later burst has the whole storeTimeout again')
  t.ok(longestWait(burstAt, Infinity) > 1200)
})

t.test('an overload is still held to a second after its line has run empty for a moment', async (t) => {
  const { sent, state, run } = start()
  run(12, 300, 100)
  run(0.2, 0, 5000)
  const from = state.time
  run(4, 300, 100)
  t.ok(sent.every(({ at, waited }) => at < from || waited <= 1200))
})

t.test('new work for a hot key is held to a second too, although promised calls take it along', async (t) => {
  const { queue, sent, refused, add, step } = start()
  queue.window.onAnswer(0, 200)
  queue.window.onAnswer(200, 400)
  for (let i = 0; i < 400; i++) {
    for (let n = 0; n < 300; n++) add('new', 'hot')
    add('promised', 'hot')
    step(100)
  }
  t.ok(sent.filter(({ at }) => at > 12_000).every(({ waited }) => waited <= 1200))
  t.equal(refused.filter(({ call }) => call.operation === operations.promised).length, 0)
})

t.test('a flood on one key is refused and delayed before any other key is', async (t) => {
  for (const promisedToo of [false, true]) {
    const { sent, refused, add, step } = start()
    for (let i = 0; i < 400; i++) {
      for (let n = 0; n < 300; n++) add('new', 'flooded')
      if (promisedToo) add('promised', 'flooded')
      for (let n = 0; n < 20; n++) add('new', 'busy')
      add('new')
      step(100)
    }
    const ofOthers = ({ call }) => call.keys[0] !== 'flooded'
    t.equal(refused.filter(ofOthers).length, 0)
    t.ok(sent.filter(ofOthers).every(({ waited }) => waited <= 500), 'the others hardly wait')
    t.ok(sent.length >= 400 * 100, 'Redis never ran out of work')
  }
})

t.test('the calls of one party count together, whatever their keys', async (t) => {
  const { refused, add, step } = start()
  for (let i = 0; i < 400; i++) {
    for (let n = 0; n < 300; n++) add('new').party = 'eve'
    add('new').party = 'ada'
    step(100)
  }
  t.strictSame([...new Set(refused.map(({ call }) => call.party))], ['eve'])
})

t.test('the outcomes of a party that floods the line do not cost the others their place', async (t) => {
  const { refused, add, step } = start()
  for (let i = 0; i < 400; i++) {
    for (let n = 0; n < 150; n++) add('new').party = 'eve'
    // A Redis that is short of CPU answers in bursts, and the outcomes of a burst arrive together.
    if (i % 40 === 0) for (let n = 0; n < 1000; n++) add('promised').party = 'eve'
    add('new').party = 'ada'
    step(50)
  }
  t.strictSame([...new Set(refused.map(({ call }) => call.party))], ['eve'])
})

t.test('the calls for a flooded key keep their order', async (t) => {
  const { queue, sent, add, step } = start()
  const calls = Array.from({ length: 3000 }, (_, i) => {
    if (i % 500 === 0) step(100)
    add('new')
    return add(i % 70 === 0 ? 'promised' : 'new', 'flooded')
  })
  while (!queue.isEmpty) step(500)
  const order = sent.filter(({ call }) => call.keys[0] === 'flooded').map(({ call }) => calls.indexOf(call))
  t.strictSame(order, calls.map((_, i) => i))
})

t.test('one pause of Redis is not taken for its pace', async (t) => {
  const { refused, run } = start()
  run(1, 600, 500)
  run(1, 100, 0)
  run(3, 100, 500)
  t.equal(refused.length, 0)
})

t.test('promised calls are not refused under overload', async (t) => {
  const { sent, add, run, step } = start()
  run(12, 300, 100)
  const promised = add('promised')
  step(100)
  t.match(sent.find(({ call }) => call === promised), { waited: 50 })
})

t.test('while Redis is silent a bounded number of calls wait for it', async (t) => {
  const { queue, refused, add } = start()
  for (let i = 0; i < 5000; i++) add('new')
  queue.admit(1, true)
  t.equal(queue.calls().length, 1000)
  t.equal(refused.filter(({ why }) => why === 'silent').length, 4000)
})

t.test('a line that stands still stops growing before its calls time out, and keeps those it has', async (t) => {
  const { queue, sent, refused, add, step, run } = start()
  run(4, 150, 0)
  const waiting = queue.calls()
  t.equal(waiting.length, 10_000)

  const others = [add('promised'), add('renewal')]
  step(0)
  widen(queue.window)
  run(0.25, 0, Infinity)
  t.strictSame(new Set(refused.map(({ why, waited }) => `${why} after ${waited}`)), new Set(['overloaded after 0']))
  const calls = new Set(sent.map(({ call }) => call))
  t.ok([...waiting, ...others].every((call) => calls.has(call)), 'they are sent once Redis answers')
})

t.test('a long line takes more calls in a short pause, after a stall, and while it moves', async (t) => {
  const goOn = {
    pause: ({ run }) => run(2.4, 1, 0),
    stall: ({ queue, state }) => {
      state.time += 3000
      queue.postpone(3000)
    },
    moving: ({ run }) => run(2.7, 0, 450)
  }
  for (const [name, letTimePass] of Object.entries(goOn)) {
    const line = start()
    for (let i = 0; i < 36_000; i++) line.add('new')
    line.step(0)
    letTimePass(line)
    line.run(0.05, 1, 0)
    t.ok(line.queue.calls().length > 10_000, `${name}: the line is long`)
    t.equal(line.refused.length, 0, `${name}: nothing is refused`)
  }
})

t.test('work that makes large values faster than they go is held back, and other work is not', async (t) => {
  const { queue, sent, refused, add, step } = start()
  const value = 'x'.repeat(100_000)
  let seen = 0
  let mostWaiting = 0
  for (let i = 0; i < 400; i++) {
    for (const { call } of sent.slice(seen)) {
      if (call.operation === operations.new && call.party === 'eve') add('promised', undefined, value).party = 'eve'
    }
    seen = sent.length
    for (let n = 0; n < 15; n++) add('new').party = 'eve'
    add('new').party = 'ada'
    add('otherFeature')
    step(0)
    // The link carries five large values in a step, and any number of small calls.
    for (const { call } of sent.slice(seen)) if (!call.isLarge) queue.window.remove(call)
    for (const { call } of sent.filter(({ call }) => call.isLarge).slice(5 * i, 5 * i + 5)) queue.window.remove(call)
    if (i > 200) mostWaiting = Math.max(mostWaiting, queue.calls().filter((call) => call.isLarge).length)
  }
  t.ok(mostWaiting <= 100, `${mostWaiting} is at most a second's worth`)
  t.ok(sent.filter(({ call }) => call.isLarge).length > 0.95 * 5 * 400, 'the link stayed busy')
  t.strictSame([...new Set(refused.map(({ call }) => `${call.operation.name} ${call.party}`))], ['new eve'])
})

t.test('a few callers with large values, who keep the link busy for long, are not held back', async (t) => {
  const { refused, add, step } = start()
  const addLarge = (): Call => add('promised', undefined, 'x'.repeat(2 ** 20))
  for (let i = 0; i < 4; i++) addLarge()
  for (let i = 0; i < 100; i++) {
    addLarge()
    step(0)
    add('new')
    step(2)
  }
  t.equal(refused.length, 0)
})

t.test('a burst of large values holds no work back', async (t) => {
  const { queue, sent, refused, add, step } = start()
  for (let i = 0; i < 100; i++) add('promised', undefined, 'x'.repeat(2 ** 20))
  while (!queue.isEmpty) {
    add('new')
    step(2)
  }
  t.ok(Number(sent.at(-1)?.at) > 4000)
  t.equal(refused.length, 0)
})

t.test('the window follows the queue in Redis, and not the distance to it', async (t) => {
  const call = new Call(operations.new, tag, [], [])
  const window = new SendWindow()
  let time = 0
  function room (): number {
    let calls = 0
    for (; window.hasRoomForNewWork; calls++) window.add(call)
    for (let i = 0; i < calls; i++) window.remove(call)
    return calls
  }
  function roomAfter (roundTripFor: (calls: number) => number): number {
    for (let round = 0; round < 60; round++) {
      window.onAnswer(time, time += roundTripFor(room()))
      window.add(call)
      window.resize()
      window.remove(call)
    }
    return room()
  }
  t.equal(roomAfter(() => 1), 4096)
  const behindQueue = roomAfter((calls) => calls / 5)
  t.ok(behindQueue > 300 && behindQueue < 700, `${behindQueue} calls are about 100 ms`)
  t.equal(roomAfter(() => 300), 4096)
})

t.test('one pause of Redis is not taken for its round trip', async (t) => {
  const window = new SendWindow()
  window.onAnswer(0, 1)
  for (let sentAt = 1; sentAt < 30; sentAt++) window.onAnswer(sentAt, 3000)
  t.equal(window.roundTrip, 1)
})

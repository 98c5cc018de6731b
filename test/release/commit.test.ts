// The release knows nothing of commits. It has to treat the current code's work rightly from what is stored alone.
import type { FastifyInstance } from 'fastify'
import tap, { type Test } from 'tap'
import type { DedupeRunOptions } from '../../index.js'
import { PAYMENT } from '../format/scenario.js'
import { code } from '../support/apps.js'
import { Fleet, Gate, joined, type Setup } from './support.js'

const RELEASED = { keep: '1h', onDuplicate: 'share', wait: '1 minute' } satisfies DedupeRunOptions
const MANUAL = { ...RELEASED, commit: 'manual' } satisfies DedupeRunOptions
const START = { ...RELEASED, commit: 'start' } satisfies DedupeRunOptions

/** Every way for work to be past its commit. */
const COMMITTED = [
  { name: 'commit: \'start\'', options: START, commits: false },
  { name: 'commit() under \'manual\'', options: MANUAL, commits: true },
  { name: 'commit() under rerun', options: { ...RELEASED, rerun: true }, commits: true }
]

const failure = (statusCode: number) => Object.assign(new Error('It failed'), { statusCode })
const retry = (app: FastifyInstance, options: DedupeRunOptions = RELEASED) =>
  app.dedupe.run('id', () => 'ran again', options)

/** Starts work on a `worker` of the current code beside an instance of the release, and leaves it in flight. */
async function inFlight (t: Test, options: DedupeRunOptions, commits: boolean, end: () => string = () => 'done') {
  const fleet = new Fleet(t)
  const [{ app: worker, die }, released] = [await fleet.startMortal('current'), await fleet.start('release')]
  const gate = new Gate()
  const work = worker.dedupe.run('id', async ({ commit }) => {
    if (commits) await commit()
    await gate.pass()
    return end()
  }, options)
  await gate.reached
  return { worker, released, die, work, finish: gate.open }
}

for (const { name, options, commits } of [...COMMITTED, { name: 'no commit()', options: MANUAL, commits: false }]) {
  void tap.test(`after ${name}, the release waits for the value and replays it`, async (t) => {
    const { released, work, finish } = await inFlight(t, { ...options, ttl: '1h' }, commits)
    const duplicate = retry(released)
    await joined(released, 'id')
    t.equal(await released.dedupe.forget('id'), false)
    finish()
    t.strictSame([await work, await duplicate, await retry(released)], ['done', 'done', 'done'])
  })
}

for (const { name, options, commits } of COMMITTED) {
  void tap.test(`after ${name}, the release replays even a 409 until it forgets the ID`, async (t) => {
    const { worker, released, work, finish } = await inFlight(t, options, commits, () => { throw failure(409) })
    const failures = [work, retry(released)].map((call) => t.rejects(call, { statusCode: 409 }))
    await joined(released, 'id')
    finish()
    await Promise.all(failures)
    await t.rejects(retry(released), { statusCode: 409 })
    t.equal(await released.dedupe.forget('id'), true)
    t.equal(await retry(worker, options), 'ran again')
  })

  void tap.test(`after ${name} and a death, the ID is unknown to the release, even with rerun`, async (t) => {
    const { released, die } = await inFlight(t, { ...options, ttl: '1s' }, commits)
    const duplicate = retry(released)
    await die()
    await t.rejects(duplicate, code('OUTCOME_UNKNOWN'))
    await t.rejects(retry(released, { ...RELEASED, rerun: true }), code('OUTCOME_UNKNOWN'))
    t.equal(await released.dedupe.forget('id'), true)
    t.equal(await retry(released), 'ran again')
  })

  void tap.test(`after ${name} and a time-out, the ID is unknown to the release`, async (t) => {
    const { released } = await inFlight(t, { ...options, timeout: '1s' }, commits)
    await t.rejects(retry(released), code('OUTCOME_UNKNOWN'))
  })
}

for (const statusCode of [400, 500]) {
  void tap.test(`a ${statusCode} before commit() leaves the ID free for the release`, async (t) => {
    const { worker, released, work, finish } = await inFlight(t, MANUAL, false, () => { throw failure(statusCode) })
    const failures = [work, retry(released)].map((call) => t.rejects(call, { statusCode }))
    await joined(released, 'id')
    finish()
    await Promise.all(failures)
    t.equal(await released.dedupe.run('id', () => 'by the release', RELEASED), 'by the release')
    t.equal(await retry(worker, MANUAL), 'by the release')
  })
}

void tap.test('after a death before commit(), one duplicate on the release takes over', async (t) => {
  const { released, die } = await inFlight(t, { ...MANUAL, ttl: '1s' }, false)
  let runs = 0
  const duplicates = [1, 2, 3].map(() => released.dedupe.run('id', () => ++runs, RELEASED))
  await die()
  t.strictSame(await Promise.all(duplicates), [1, 1, 1])
})

void tap.test('work whose ID the release has taken over cannot commit', async (t) => {
  const fleet = new Fleet(t)
  const [worker, released] = [await fleet.start('current'), await fleet.start('release')]
  const gate = new Gate()
  const work = worker.dedupe.run('id', ({ commit }) => gate.pass().then(commit), { ...MANUAL, timeout: '500ms' })
  await gate.reached
  t.equal(await released.dedupe.run('id', () => 'by the release', RELEASED), 'by the release')
  gate.open()
  await t.rejects(work, code('LOCK_LOST'))
  t.equal(await retry(worker, MANUAL), 'by the release')
})

for (const options of [MANUAL, START]) {
  void tap.test(`commit: '${options.commit}' waits for the release's work, and replays its failure`, async (t) => {
    const fleet = new Fleet(t)
    const [released, current] = [await fleet.start('release'), await fleet.start('current')]
    const gate = new Gate()
    const work = released.dedupe.run('id', () => gate.pass().then(() => Promise.reject(failure(500))), RELEASED)
    await gate.reached
    const failures = [work, retry(current, options)].map((call) => t.rejects(call, { statusCode: 500 }))
    await joined(current, 'id')
    gate.open()
    await Promise.all(failures)
    await t.rejects(retry(current, options), { statusCode: 500 })
    t.equal(await current.dedupe.forget('id'), true)
    t.equal(await retry(released), 'ran again')
  })

  void tap.test(`commit: '${options.commit}' does not take over the release's dead work`, async (t) => {
    const fleet = new Fleet(t)
    const [{ app: released, die }, current] = [await fleet.startMortal('release'), await fleet.start('current')]
    const gate = new Gate()
    void released.dedupe.run('id', () => gate.pass(), { ...RELEASED, ttl: '1s' })
    await gate.reached
    await die()
    await t.rejects(retry(current, options), code('OUTCOME_UNKNOWN'))
  })

  void tap.test(`idempotent() with '${options.commit}' and the release's share() replay each other`, async (t) => {
    const fleet = new Fleet(t)
    const scope = () => 'ana'
    const runs: string[] = []
    const oldRoute: Setup = (app) => app.post('/orders/:id/pay', {
      preHandler: app.dedupe.share({ scope, keep: '24h' })
    }, (_request, reply) => reply.code(201).send({ run: runs.push('release') }))
    const newRoute: Setup = (app) => app.post('/orders/:id/pay', {
      preHandler: app.dedupe.idempotent({ scope, commit: options.commit })
    }, async (request, reply) => {
      await request.dedupe?.commit()
      return reply.code(409).send({ run: runs.push('current') })
    })
    const [released, current] = [await fleet.start('release', {}, oldRoute), await fleet.start('current', {}, newRoute)]

    for (const [key, first, second] of [['a', released, current], ['b', current, released]] as const) {
      const request = { ...PAYMENT, headers: { 'idempotency-key': key } }
      const [{ statusCode, body }, replay] = [await first.inject(request), await second.inject(request)]
      t.has(replay, { statusCode, body, headers: { 'idempotent-replayed': 'true' } })
    }
    t.strictSame(runs, ['release', 'current'])
  })
}

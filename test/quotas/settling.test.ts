// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import { allowListings } from '../on-call/support.js'
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { algorithms, lasting } from './support.js'

const invalid = (message: RegExp) => ({ ...code('INVALID_OPTION'), message })

eachBackend((t, backend) => {
  for (const algorithm of algorithms) {
    const limit = lasting(algorithm, 1000)

    t.test(`${algorithm}: settle may be repeated, and the last amount stands`, async (t) => {
      const { quotas } = await backend.app(t)
      const use = await quotas.take('k', { ...limit, cost: 100 })
      for (const others of [0, 1]) {
        await quotas.take('k', { ...limit, cost: others })
        for (const actual of [10, 500, 500, 2000, 3, 0, 40, 0]) {
          await use.settle(actual)
          t.has(await quotas.peek('k', limit), { used: actual + others })
        }
      }
    })

    t.test(`${algorithm}: settlements that are not awaited count in order`, async (t) => {
      const { quotas } = await backend.app(t)
      const use = await quotas.take('k', { ...limit, cost: 100 })
      await Promise.all([900, 0, ...Array(500).keys(), 7].map((actual) => use.settle(actual)))
      t.has(await quotas.peek('k', limit), { used: 7 })
    })

    t.test(`${algorithm}: a refund after a settlement does nothing, nor does any call after a refund`, async (t) => {
      const { quotas } = await backend.app(t)
      const [settled, refunded] = [await quotas.take('k', limit), await quotas.take('k', limit)]
      await Promise.all([settled.settle(5), settled.refund(), refunded.refund(), refunded.settle(50)])
      await refunded.settle(60)
      t.has(await quotas.peek('k', limit), { used: 5 })
      await settled.settle(6)
      t.has(await quotas.peek('k', limit), { used: 6 })
    })

    t.test(`${algorithm}: a use gives back no more than it was charged, however large its cost`, async (t) => {
      const { quotas } = await backend.app(t)
      const [use] = await Promise.all([quotas.take('k', limit), quotas.take('k', { ...limit, cost: 9 })])
      await use.settle(Number.MAX_SAFE_INTEGER)
      await use.settle(0)
      t.has(await quotas.peek('k', limit), { used: 9 })
    })
  }

  for (const algorithm of ['fixed', 'sliding', 'bucket']) {
    t.test(`${algorithm}: what an earlier window counted is not charged again or taken from the next`, async (t) => {
      const { quotas } = await backend.app(t)
      const limit = { algorithm, limit: 1, window: '1h', ...algorithm === 'bucket' ? { burst: 200 } : { limit: 200 } }
      const use = await quotas.take('k', { ...limit, cost: 100 })
      await quotas.reset('k')
      await quotas.take('k', { ...limit, cost: 50 })
      for (const [actual, used] of [[10, 50], [90, 50], [130, 80], [110, 60], [0, 50], [101, 51]]) {
        await use.settle(actual)
        t.has(await quotas.peek('k', limit), { used })
      }
    })
  }

  t.test('a sliding window gets back each part of a cost from the time at which it was charged', async (t) => {
    const { quotas } = await backend.app(t)
    const limit = { algorithm: 'sliding', limit: 100, window: '10s' }
    const use = await quotas.take('k', { ...limit, cost: 5 })
    // Uses are grouped by fiftieths of the window.
    for (const actual of [10, 20]) await sleep(210).then(() => use.settle(actual))
    t.ok((await quotas.peek('k', limit)).resetAt > use.resetAt + 400)
    await use.settle(3)
    t.has(await quotas.peek('k', limit), { used: 3, resetAt: use.resetAt })
  })

  t.test('a limit that a settlement leaves out keeps its latest amount', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = { input: lasting('fixed', 99), output: lasting('calendar', 99), calls: lasting('sliding', 99) }
    const use = await quotas.take('k', { limits })
    await Promise.all([use.settle({ input: 20 }), use.settle({ output: 30 })])
    await use.settle({ output: 40 })
    const state = await quotas.peek('k', { limits })
    t.has(state.limits, { input: { used: 20 }, output: { used: 40 }, calls: { used: 1 } })
  })

  t.test('closing waits for the settlements that are in line', async (t) => {
    const [app, other] = await backend.apps(t, 2)
    const limit = lasting('fixed', 99)
    const use = await app.quotas.take('k', limit)
    await Promise.all([use.settle(10), use.settle(20), app.close()])
    t.has(await other.quotas.peek('k', limit), { used: 20 })
  })

  t.test('takes that cost nothing, and are then settled, open no more than 64 budgets', async (t) => {
    const { quotas } = await backend.app(t)
    const free = (index: number) => ({ limits: { [index]: { ...lasting('fixed', 9), cost: 0 } } })
    const uses = await Promise.all(Array.from({ length: 200 }, (_, index) => quotas.take('k', free(index))))
    const outcomes = await Promise.allSettled(uses.map((use) => use.settle(1)))
    const reasons = outcomes.flatMap((outcome) => outcome.status === 'rejected' ? [outcome.reason] : [])
    t.match(reasons, Array(136).fill(invalid(/more than 64 budgets/)))
    await allowListings(backend)
    t.equal((await quotas.list()).items[0].limits.length, 64)
    await t.rejects(quotas.take('k', free(200)), invalid(/more than 64 budgets/), 'the next is refused before its work')
  })

  t.test('a settlement that cannot open one more budget still settles its other limits', async (t) => {
    const { quotas } = await backend.app(t)
    const nine = lasting('fixed', 9)
    const limits = { closed: { ...nine, cost: 0 }, lower: { ...nine, cost: 5 }, higher: nine }
    const use = await quotas.take('k', { limits })
    await Promise.all(Array.from({ length: 62 }, (_, index) => quotas.take('k', { limits: { [index]: nine } })))
    await t.rejects(use.settle({ closed: 1, lower: 2, higher: 3 }), invalid(/more than 64 budgets/))
    t.has((await quotas.peek('k', { limits })).limits, { closed: { used: 0 }, lower: { used: 2 }, higher: { used: 3 } })
  })

  t.test('an amount that would be ignored is refused, and the use can still be settled', async (t) => {
    const { quotas } = await backend.app(t)
    const limits = { tokens: { ...lasting('fixed', 99), cost: 10 } }
    const use = await quotas.take('k', { limits })
    for (const part of [4, { tokens: 4 }]) await t.rejects(use.refund(part), invalid(/takes no amount.*settle/))
    for (const actual of [new Map([['tokens', 4]]), Promise.resolve(4)]) {
      await t.rejects(use.settle(actual), invalid(/"actual" must be a plain object/))
    }
    t.has(await quotas.peek('k', { limits }), { used: 10 })
    await Promise.reject(new Error('The work failed')).catch(use.refund)
    t.has(await quotas.peek('k', { limits }), { used: 0 })
  })
})

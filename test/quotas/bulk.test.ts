// backends: all
// Takes that are made in one tick share a script, which has a shorter way for the usual ones.
import assert from 'node:assert/strict'
import fc from 'fast-check'
import { eachBackend } from '../support/backends.js'
import { seed } from '../support/seed.js'
import { lasting } from './support.js'

const take = fc.record({
  key: fc.constantFrom('a', 'a', 'b', 'c'),
  algorithm: fc.constantFrom('fixed', 'fixed', 'fixed', 'calendar', 'sliding'),
  limit: fc.constantFrom(12, 12, 12, 20),
  cost: fc.constantFrom(0, 1, 1, 1, 2, 9)
})
const ticks = fc.array(fc.record({ takes: fc.array(take, { minLength: 2 }), blockFor: fc.boolean() }), { minLength: 2 })

eachBackend((t, backend) => {
  t.test('takes that are made at once end as they do one by one', async (t) => {
    const { quotas } = await backend.app(t)
    let run = 0
    const outcomes = new Set()
    await fc.assert(fc.asyncProperty(ticks, async (ticks) => {
      run++
      for (const { takes, blockFor } of ticks) {
        const start = (way) => async ({ key, algorithm, limit, cost }) => {
          const options = { ...lasting(algorithm, limit), cost, ...blockFor && { blockFor: '1h' } }
          const { allowed, remaining } = await quotas.take(`${run} ${way} ${key}`, options)
          outcomes.add(allowed)
          return [allowed, remaining]
        }
        const inTurn = []
        for (const one of takes) inTurn.push(await start('in turn')(one))
        assert.deepEqual(await Promise.all(takes.map(start('at once'))), inTurn)
      }
    }), { seed, numRuns: 40 })
    t.equal(outcomes.size, 2, 'some were allowed and some refused')
  })

  t.test('takes that are made at once keep a large count exact, and can be refunded', async (t) => {
    const { quotas } = await backend.app(t)
    const limit = lasting('fixed', Number.MAX_SAFE_INTEGER)
    const first = await quotas.take('k', { ...limit, cost: 1e14 - 3 })
    const uses = await Promise.all(Array.from({ length: 5 }, () => quotas.take('k', limit)))
    t.same(uses.map(({ remaining }) => first.remaining - remaining), [1, 2, 3, 4, 5])
    t.same(new Set(uses.map(({ resetAt }) => resetAt)), new Set([first.resetAt]))
    await Promise.all(uses.map((use) => use.refund()))
    t.equal((await quotas.peek('k', limit)).used, 1e14 - 3)
  })
})

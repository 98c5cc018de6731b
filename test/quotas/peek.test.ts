// backends: all
import { code } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { algorithms, lasting } from './support.js'

eachBackend((t, backend) => {
  for (const algorithm of algorithms) {
    t.test(`${algorithm}: a limit alone reads the key's one unnamed budget`, async (t) => {
      const { quotas } = await backend.app(t)
      const five = lasting(algorithm, 5)
      await quotas.take('k', { limits: { named: { ...five, cost: 2 } } })
      t.strictSame(await quotas.peek('k', { limit: 5 }), { remaining: 5, used: 0, resetAt: null })
      const { resetAt } = await quotas.take('k', { ...five, cost: 5 })
      t.strictSame(await quotas.peek('k', { limit: 5 }), { remaining: 0, used: 5, resetAt })
      t.has(await quotas.peek('k', { limit: 8 }), { remaining: 3 })
      t.has(await quotas.peek('k', { limit: 2 }), { remaining: 0 })
    })
  }

  t.test('a limit alone shows what a bucket has left of the burst of its latest take', async (t) => {
    const { quotas } = await backend.app(t)
    const bucket = lasting('bucket', 100)
    for (const [burst, remaining] of [[3, 2], [10, 8], [undefined, 97], [3, 0]]) {
      await quotas.take('k', { ...bucket, burst })
      t.has(await quotas.peek('k', { limit: 100 }), { remaining })
    }
  })

  t.test('a limit alone is refused where the key has several unnamed budgets', async (t) => {
    const { quotas } = await backend.app(t)
    const several = { ...code('INVALID_OPTION'), message: /2 budgets without a name.*window/, key: 'k' }
    await Promise.all([quotas.take('k', lasting('fixed', 5)), quotas.take('k', { ...lasting('sliding', 5), cost: 2 })])
    await t.rejects(quotas.peek('k', { limit: 5 }), several)
    t.has(await quotas.peek('k', { limit: 5, algorithm: 'fixed' }), { used: 1 })
    await quotas.take('k', { limit: 5, window: '1h' })
    await t.rejects(quotas.peek('k', { limit: 5, algorithm: 'fixed' }), several)
    t.has(await quotas.peek('k', lasting('sliding', 5)), { used: 2 })
  })

  t.test('a part of a timing is refused, and not ignored', async (t) => {
    const { quotas } = await backend.app(t)
    for (const part of [{ burst: 3 }, { period: 'day' }, { timeZone: 'Asia/Tokyo' }, { anchor: '2026-01-31' }]) {
      const message = new RegExp(`"${Object.keys(part)[0]}"`)
      await t.rejects(quotas.peek('k', { limit: 5, ...part }), { ...code('INVALID_OPTION'), message })
    }
  })
})

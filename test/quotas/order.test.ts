// backends: all
// Random takes, waits, refunds and blocks on two instances, against a model of the line.
import assert from 'node:assert/strict'
import fc from 'fast-check'
import type { FastifyInstance } from 'fastify'
import { eachBackend } from '../support/backends.js'
import { seed } from '../support/seed.js'
import { inLine, lasting } from './support.js'

const SIZE = 8
const limit = lasting('sliding', SIZE)

const caller = { cost: fc.integer({ min: 1, max: 4 }), priority: fc.constantFrom(0, 0, 0, 1, -1, 1000, -1000) }
const operation = fc.oneof(
  { weight: 2, arbitrary: fc.record({ type: fc.constant('take'), ...caller }) },
  { weight: 5, arbitrary: fc.record({ type: fc.constant('wait'), ...caller }) },
  { weight: 1, arbitrary: fc.record({ type: fc.constant('wait in vain'), ...caller }) },
  { weight: 4, arbitrary: fc.record({ type: fc.constantFrom('refund', 'refund', 'leave'), pick: fc.nat(20) }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constantFrom('block', 'unblock', 'unblock') }) }
)

async function play (apps: FastifyInstance[], key: string, operations, seen): Promise<void> {
  // One use is never refunded, so a waiter who asks for the whole limit waits in vain.
  await apps[0].quotas.take(key, limit)
  let [used, blocked] = [1, false]
  const [line, inVain, uses] = [[], [], []]

  /** What each waiter is left with tells when the store served it. */
  async function serveLine (): Promise<void> {
    while (!blocked && line.length > 0 && used + line[0].cost <= SIZE) {
      const { cost, taking, index } = line.shift()
      const use = await taking
      assert.deepEqual([use.allowed, use.remaining], [true, SIZE - (used += cost)])
      uses.push({ use, cost })
      if (line.some((other) => other.index < index)) seen.passed++
    }
    await inLine(apps[0], key, line.length + inVain.length)
    assert.equal((await apps[1].quotas.peek(key, limit)).used, used)
  }

  for (const [index, { type, cost, priority, pick }] of operations.entries()) {
    const { quotas } = apps[index % 2]
    const controller = new AbortController()
    const wait = (options) => {
      const taking = quotas.take(key, { ...limit, priority, signal: controller.signal, ...options })
      taking.catch(() => {})
      return { index, cost, priority, taking, controller }
    }
    if (type === 'take') {
      const use = await quotas.take(key, { ...limit, cost, priority })
      assert.equal(use.allowed, !blocked && used + cost <= SIZE && !line.some((other) => other.priority >= priority))
      assert.equal('blockedUntil' in use, blocked)
      if (blocked) seen.blocked++
      if (use.allowed) uses.push({ use, cost })
      if (use.allowed) used += cost
    } else if (type === 'wait') {
      line.splice(line.findLastIndex((other) => other.priority >= priority) + 1, 0, wait({ cost, wait: Infinity }))
    } else if (type === 'wait in vain') {
      inVain.push(wait({ cost: SIZE, wait: '1h' }))
    } else if (type === 'refund' && uses.length > 0) {
      const [{ use, cost }] = uses.splice(pick % uses.length, 1)
      used -= cost
      await use.refund()
    } else if (type === 'leave' && line.length > 0) {
      line.splice(pick % line.length, 1)[0].controller.abort()
    } else if (type === 'block' || type === 'unblock') {
      await (type === 'block' ? quotas.block(key, { for: '1h' }) : quotas.unblock(key))
      blocked = type === 'block'
    }
    await serveLine()
  }
  for (const { controller } of [...line, ...inVain]) controller.abort()
  await inLine(apps[0], key, 0)
}

eachBackend((t, backend) => {
  t.test(`waiters go by priority and then arrival, and a block counts nothing (SEED=${seed})`, async (t) => {
    const apps = await backend.apps(t, 2, { locks: { ttl: '1h' } })
    const seen = { passed: 0, blocked: 0 }
    const plays = fc.sample(fc.array(operation, { minLength: 40, maxLength: 40 }), { seed, numRuns: 30 })
    await Promise.all(plays.map((operations, index) => play(apps, `key ${index}`, operations, seen)))
    t.ok(seen.passed >= 10 && seen.blocked >= 10, `each case came often: ${JSON.stringify(seen)}`)
  })
})

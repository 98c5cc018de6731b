import assert from 'node:assert/strict'
import { mock } from 'node:test'
import { setImmediate as nextPass } from 'node:timers/promises'
import fc from 'fast-check'
import Fastify, { type FastifyInstance } from 'fastify'
import tap from 'tap'
import { ignore } from '../../core/common/promises.js'
import coordination, { createMemoryStore } from '../../index.js'
import { memoryContents, usedBytes } from '../support/memory.js'
import { seed } from '../support/seed.js'

const SECOND = 1000

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms))

interface Input {
  key: string
  text: string
  ms: number
  flag: boolean
}

/** Whatever these leave behind ends by itself. */
const operations: Record<string, (app: FastifyInstance, input: Input) => Promise<unknown>> = {
  lock: ({ locks }, { key, ms, flag }) => locks.run(key, () => sleep(ms), { shared: flag, wait: ms, maxWaiters: 2 }),
  'lock two keys': ({ locks }, { key, ms }) => locks.run([key, 'a'], () => sleep(ms), { wait: ms }),
  'leave a lock to lapse': ({ locks }, { key, ms }) => locks.acquire(key, { ttl: ms, renew: false, owner: key }),
  dedupe: ({ dedupe }, { key, text, ms, flag }) =>
    dedupe.run(key, () => sleep(ms).then(() => text), { keep: flag ? ms : 0, onDuplicate: 'share' }),
  'time out': ({ dedupe }, { key, ms }) => dedupe.run(key, () => sleep(2 * ms), { keep: ms, timeout: ms }),
  forget: ({ dedupe }, { key }) => dedupe.forget(key),
  use: ({ quotas }, { key, ms, flag }) =>
    quotas.take(key, { limit: 2, window: ms }).then((use) => flag && use.refund()),
  reset: ({ quotas }, { key }) => quotas.reset(key),
  request: ({ titleQueue }, { key, text, flag }) => titleQueue.request({ userId: key, titleId: `${flag}`, data: text }),
  release: ({ titleQueue }, { key, flag }) => titleQueue.release({ userId: key, titleId: `${flag}` })
}

const step = fc.record({
  name: fc.constantFrom(...Object.keys(operations)),
  instance: fc.nat(2),
  key: fc.constantFrom('a', 'b', '漢'.repeat(20)),
  text: fc.constantFrom('', 'é'.repeat(300), '漢'.repeat(900)),
  ms: fc.constantFrom(SECOND, 5 * SECOND),
  flag: fc.boolean(),
  pause: fc.constantFrom(0, 0, 0, SECOND)
})

tap.test(`the count is zero whenever the store is empty, and only then (SEED=${seed})`, async (t) => {
  mock.timers.enable({ apis: ['setTimeout', 'Date'], now: Date.now() })
  t.teardown(() => mock.timers.reset())
  const pass = async (ms: number) => {
    mock.timers.tick(ms)
    await nextPass()
  }
  const seen = new Set<string>()
  const noteError = (error: { code?: string }) => void seen.add(String(error.code))

  const steps = fc.array(step, { minLength: 20, maxLength: 60, size: 'max' })
  await t.resolves(fc.assert(fc.asyncProperty(fc.constantFrom(8000, Infinity), steps, async (maxBytes, steps) => {
    const store = createMemoryStore({ maxBytes })
    const titleQueue = { hold: 2 * SECOND, idleTimeout: 5 * SECOND, prepare: ignore }
    const apps = ['one', 'one', 'two'].map((namespace) =>
      Fastify().register(coordination, { store, namespace, titleQueue }))
    await Promise.all(apps.map((app) => app.ready()))
    const contents = () => apps.flatMap(memoryContents).map(([name]) => name)

    for (const { name, instance, pause, ...input } of steps) {
      operations[name](apps[instance], input).catch(noteError)
      await pass(pause)
      for (const entry of contents()) seen.add(entry.replace(/:.*/s, ''))
      assert.equal(usedBytes(apps[0]) > 0, contents().length > 0)
    }
    for (let i = 0; i < 100 && contents().length > 0; i++) await pass(60 * SECOND)
    assert.deepEqual([contents(), usedBytes(apps[0])], [[], 0])
    await Promise.all(apps.map((app) => app.close()))
  }), { seed, numRuns: 100, includeErrorInReport: true }))

  const expected = ['lock', 'dedupe', 'dedupe-outcome', 'quota', 'title-queue', 'FST_COORD_STORE_UNAVAILABLE']
  t.same(expected.filter((kind) => !seen.has(kind)), [], 'the steps made every kind of state, and filled a store')
  t.notOk(seen.has('FST_COORD_INVALID_OPTION'))
})

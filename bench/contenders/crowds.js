// Our locks under a crowd of callers, held keys or waiters.

import assert from 'node:assert/strict'
import { connect, suiteApp } from './connections.js'

const SIZE_OF_ALL_KEYS = `
  local bytes = 0
  for _, key in ipairs(redis.call('KEYS', '*')) do
    bytes = bytes + (redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) or 0)
  end
  return bytes`

const atOnce = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)))

function heapBytes () {
  globalThis.gc()
  const { heapUsed, external } = process.memoryUsage()
  return heapUsed + external
}

export async function start ({ crowd, size, ...settings }) {
  const { locks } = await (await suiteApp(settings)).ready()
  const client = await connect(settings)
  const release = async (lease) => assert.ok(await lease.release(), 'A lock was lost')
  const pair = async (key) => release(await locks.acquire(key))

  async function byCallers (call) {
    let next = 0
    await atOnce(64, async () => {
      while (next < size) await call(next++)
    })
  }

  /** Each makes `size` pairs of acquire and release, and calls `atPeak` when the whole crowd is there. */
  const cycle = {
    async callers (atPeak) {
      const done = atOnce(size, (index) => pair(`caller:${index}`))
      await Promise.all([atPeak?.(), done])
    },
    async keys (atPeak) {
      const leases = []
      await byCallers(async (index) => { leases[index] = await locks.acquire(`key:${index}`) })
      await atPeak?.()
      await byCallers((index) => release(leases[index]))
    },
    async waiters (atPeak) {
      const holder = await locks.acquire('line')
      const done = atOnce(size, () => pair('line'))
      for (let tries = 0; (await locks.inspect('line')).waiting < size; tries++)
        assert.ok(tries < 10_000, 'The line never filled')
      await atPeak?.()
      await release(holder)
      await done
    }
  }[crowd]

  async function weigh () {
    await client.flushall()
    heapBytes()
    const before = heapBytes()
    let bytes
    await cycle(async () => {
      bytes = heapBytes() - before
      // Callers are weighed with their calls in flight, when nothing of theirs is in Redis yet.
      if (crowd !== 'callers') bytes += await client.eval(SIZE_OF_ALL_KEYS, 0)
    })
    return bytes
  }

  return {
    async work (ms) {
      const began = performance.now()
      let operations = 0
      for (; performance.now() - began < ms; operations += size) await cycle()
      return { operations }
    },

    /** At the first weighing the heap still has some 70 KB of the timed work: half of what 64 callers weigh. */
    async bytesEach () {
      await weigh()
      return await weigh() / size
    }
  }
}

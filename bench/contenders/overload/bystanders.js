// Callers that have no part in the load, and should not suffer from it.

import { setTimeout as sleep } from 'node:timers/promises'

const LOCKS = 20
const CLAIMS = 5
const CALL_EVERY_MS = 20

export function bystanders ({ locks, dedupe, quotas }, journal) {
  /** Each ends one lease, and resolves with whether it had been kept. */
  const releases = []
  const calls = []
  let caller

  function succeeds (promise) {
    return promise.then(() => true, (error) => {
      journal.noteError(error, 'a bystander\'s ')
      return false
    })
  }

  /** Resolves once `run` has started its work, which lasts until `releaseLeases`. */
  function hold (run) {
    return new Promise((resolve, reject) => {
      const running = run(async ({ signal }) => {
        await new Promise((end) => resolve(releases.push(() => {
          end()
          return succeeds(running)
        })))
        signal.throwIfAborted()
      })
      running.catch(reject)
    })
  }

  const holdKeys = (keys) => Promise.all(keys.map((key) => hold((work) => locks.run(key, work))))

  const ways = {
    outcome: (key) => Promise.all([locks.run(key, () => {}), dedupe.run(key, () => 'small', { keep: '1m' })]),
    quota: (key) => Promise.all([locks.run(key, () => {}), quotas.take('bystanders', { limit: 1e9, window: '1m' })])
  }

  async function timedCall (key, way) {
    const start = performance.now()
    const ok = await succeeds(ways[way](key))
    return { ok, ms: performance.now() - start }
  }

  return {
    holdKeys,

    async holdLeases (owner) {
      const names = (length) => Array.from({ length }, (_, index) => `${owner} ${index}`)
      await holdKeys(names(LOCKS))
      await Promise.all(names(CLAIMS).map((id) => hold((work) => dedupe.run(id, work))))
    },

    /** Gives how many had been lost. */
    async releaseLeases () {
      const kept = await Promise.all(releases.map((release) => release()))
      return kept.filter((wasKept) => !wasKept).length
    },

    async startBystander (way = 'outcome') {
      caller = setInterval(() => calls.push(timedCall(`bystander ${process.pid} ${calls.length}`, way)), CALL_EVERY_MS)
      await sleep(10 * CALL_EVERY_MS)
    },

    async stopBystander () {
      clearInterval(caller)
      const results = await Promise.all(calls)
      const failed = results.filter(({ ok }) => !ok).length
      return { made: results.length, failed, slowestMs: Math.max(...results.map(({ ms }) => ms)) }
    }
  }
}

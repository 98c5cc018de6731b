import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { countRoundTrips } from './connections.js'
import { lockLibraries } from './lock-libraries.js'

/** Milliseconds on a clock that all processes of the machine share. */
const now = () => Number(process.hrtime.bigint()) / 1e6
const atOnce = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)))

export async function start (settings) {
  const counter = settings.countTrips ? countRoundTrips(settings) : undefined
  const withLock = await lockLibraries[settings.library](settings)

  return {
    async pairs (callers, ms) {
      const began = performance.now()
      let operations = 0
      await atOnce(callers, async (caller) => {
        const key = `pair:${process.pid}:${caller}`
        while (performance.now() - began < ms) {
          assert.ok(await withLock(key), 'A lock was lost')
          operations++
        }
      })
      return { operations, rate: operations / (performance.now() - began) * 1000 }
    },

    /** Every caller's grants. One who waits at `until` is still served, so that the longest waits are not dropped. */
    async contend ({ key, callers, hold, pause, until }) {
      counter.trips = 0
      const grants = await atOnce(callers, async () => {
        const own = []
        for (let asked = now(); asked < until; asked = now()) {
          assert.ok(await withLock(key, async () => {
            const entered = now()
            if (hold > 0) await sleep(hold)
            own.push({ asked, entered, left: now() })
          }), 'A lock was lost')
          if (pause > 0) await sleep(pause)
        }
        return own
      })
      return { grants, trips: counter.trips }
    },

    /** Counts round trips only while all the leases are held. */
    async hold (leases, ms) {
      let letGo
      const end = new Promise((resolve) => { letGo = resolve })
      const outcomes = []
      const take = () =>
        new Promise((resolve) =>
          outcomes.push(
            withLock(`held:${process.pid}:${outcomes.length}`, () => {
              resolve()
              return end
            })
          )
        )
      await atOnce(64, async () => {
        while (outcomes.length < leases) await take()
      })
      counter.trips = 0
      await sleep(ms)
      const { trips } = counter
      letGo()
      return { operations: leases, trips, lost: (await Promise.all(outcomes)).filter((held) => !held).length }
    }
  }
}

// Many callers that wait for the same few things. They arrive in groups, so that their arrival is not itself a burst.

import assert from 'node:assert/strict'
import { setImmediate as nextPass } from 'node:timers/promises'

const GROUP = 500

/** Gives a function that stops the watch, and gives the longest time for which no timer could fire. */
function watchEventLoop () {
  let last = performance.now()
  let longest = 0
  const look = () => {
    longest = Math.max(longest, performance.now() - last)
    last = performance.now()
    return longest
  }
  const timer = setInterval(look, 10)
  return () => {
    clearInterval(timer)
    return look()
  }
}

export function crowds ({ locks, titleQueue }, journal) {
  let titles = 0
  let refused = 0

  async function countWaiting (keys) {
    const states = await Promise.all(keys.map((key) => locks.inspect(key)))
    return states.reduce((sum, { waiting }) => sum + waiting, 0)
  }

  return {
    countWaiting,

    countRefused: () => refused,

    async joinLines (keys, count) {
      for (let joined = 1; joined <= count; joined++) {
        locks.acquire(keys[joined % keys.length], { wait: Infinity }).catch((error) => {
          refused++
          journal.noteError(error)
        })
        if (joined % GROUP === 0) await countWaiting(keys).catch((error) => journal.noteError(error))
      }
    },

    /** Fills a title's line behind one holder, and then serves it. */
    async oneTitle (callers) {
      const titleId = `title ${++titles}`
      const turnOf = (user) => ({ userId: `user ${user}`, titleId })
      const before = process.cpuUsage()
      const stopWatching = watchEventLoop()
      const runs = []
      let served = 0

      await titleQueue.request(turnOf(0))
      for (let user = 1; user <= callers; user++) {
        runs.push(titleQueue.run(turnOf(user), () => {}).then(() => served++, (error) => journal.noteError(error)))
        if (user % GROUP === 0) await Promise.all([titleQueue.check(turnOf(user)), nextPass()])
      }
      assert.equal(served, 0, 'The line moved before it was full')
      await titleQueue.release(turnOf(0))
      await Promise.all(runs)

      const { user, system } = process.cpuUsage(before)
      return { served, cpuMicros: user + system, stallMs: stopWatching() }
    }
  }
}

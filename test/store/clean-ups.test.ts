import { mock } from 'node:test'
import t from 'tap'
import { deferred, ignore, nextPass } from '../../core/common/promises.js'
import { CleanUps } from '../../core/runtime/clean-ups.js'
import { Clock } from '../../core/runtime/clock.js'

function start (t) {
  mock.timers.enable({ apis: ['setTimeout', 'Date'] })
  const clock = new Clock(ignore)
  t.teardown(() => {
    clock.stop()
    mock.timers.reset()
  })
  async function pass (ms: number): Promise<void> {
    for (let left = ms; left > 0; left -= 25) {
      await nextPass()
      mock.timers.tick(25)
    }
    await nextPass()
  }
  return { cleanUps: new CleanUps(clock), pass }
}

t.test('retries back off, are spread out, and end when their time is over', async (t) => {
  const { cleanUps, pass } = start(t)
  const tries = Array.from({ length: 100 }, (): number[] => [])
  for (const times of tries) {
    void cleanUps.start(async () => {
      times.push(Date.now())
      throw new Error('away')
    }, 10_000)
  }
  await pass(20_000)
  for (const times of tries) {
    const pauses = times.slice(1).map((time, index) => time - times[index])
    if (pauses[0] > 300 || pauses.slice(3).some((pause) => pause < 1000)) t.fail(`pauses of ${pauses.join()} ms`)
  }
  t.ok(new Set(tries.map((times) => times[4])).size > 20)
  t.ok(tries.every((times) => times.length > 5 && Number(times.at(-1)) - times[0] <= 12_100))
})

t.test('however many have failed, few are retried at a time and none twice at once, and all get done', async (t) => {
  const { cleanUps, pass } = start(t)
  const storeIsBack = deferred()
  const tries = new Array(5000).fill(0)
  tries.forEach((_, index) => void cleanUps.start(async () => {
    if (++tries[index] === 1) throw new Error('away')
    await storeIsBack.promise
  }, 60_000))
  await pass(500)
  const retried = tries.filter((count) => count > 1).length
  t.ok(retried >= 512 && retried <= 1024, `${retried} retries`)
  await pass(5000)
  storeIsBack.resolve()
  await pass(25)
  t.ok(tries.every((count) => count === 2))
})

import FakeTimers from '@sinonjs/fake-timers'
import tap from 'tap'
import { deferred, type Deferred } from '../../core/common/promises.js'
import { Clock } from '../../core/runtime/clock.js'
import { catchingUp } from '../../core/title-queue/ticker.js'

tap.test('catch-ups never overlap, back off while gaps keep coming, and are prompt again afterwards', async (t) => {
  const timers = FakeTimers.install({ now: Date.now(), toFake: ['setTimeout', 'clearTimeout', 'Date'] })
  const clock = new Clock((error) => t.error(error))
  t.teardown(() => {
    clock.stop()
    timers.uninstall()
  })
  const reads: Deferred<void>[] = []
  const onGap = catchingUp({ clock }, () => (reads[reads.length] = deferred()).promise)
  async function timeToNextRead (): Promise<number> {
    const [began, before] = [Date.now(), reads.length]
    while (reads.length === before && Date.now() < began + 10_000) await timers.tickAsync(25)
    return Date.now() - began
  }

  onGap()
  for (const delay of [250, 500, 1000, 2000, 2000]) {
    const took = await timeToNextRead()
    t.ok(took >= delay / 2 && took <= delay + 25, `${took} ms of ${delay}`)
    const before = reads.length
    for (let i = 0; i < 100; i++) onGap()
    await timers.tickAsync(5000)
    t.equal(reads.length, before)
    reads.at(-1)?.resolve()
  }
  await timeToNextRead()
  reads.at(-1)?.resolve()
  t.equal(await timeToNextRead(), 10_000, 'none without a gap')
  onGap()
  t.ok(await timeToNextRead() <= 275)
})

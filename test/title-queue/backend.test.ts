// backends: all
import { ignore } from '../../core/common/promises.js'
import { storeOf } from '../../plugins/store.js'
import { eachBackend } from '../support/backends.js'

const settings = {
  data: '', hold: 60_000, stretch: 0, capacity: 2, idleTimeout: 0, needsTask: true, priority: 0, stopTimeout: 0
}
const limits = { maxWaiters: 10, maxPerUser: 0, onlyNew: false }
const task = { ttl: 60_000, attempts: 1, pauseAfter: 0, concurrency: 1, prepares: true, cleans: true }

eachBackend((t, backend) => {
  t.test('only the current task can prolong or finish, and one given back keeps its place and attempt', async (t) => {
    const { backends } = storeOf(await backend.app(t), 'test')
    const observer = { onNews: ignore, onGap: ignore }
    const queue = backends.titleQueue('bare', observer)
    const name = { titleId: 'A', who: 'u1' }
    const stage = async (): Promise<string | undefined> => (await queue.look('A', ['u1'])).turns[0]?.stage
    await queue.request(name, settings, limits)
    await queue.request({ ...name, who: 'u2' }, settings, limits)

    await queue.start({ ...task, fence: 1 })
    await queue.finish(name, 1, 'unstarted')
    t.has(await queue.start({ ...task, fence: 2 }), { who: 'u1', attempt: 1 })
    await queue.finish(name, 1, 'done')
    t.same(
      [await queue.prolong(name, 1, 1000), await queue.prolong(name, 2, 1000), await stage()],
      [false, true, 'preparing']
    )
    await queue.finish(name, 2, 'done')
    t.equal(await stage(), 'granted')
  })
})

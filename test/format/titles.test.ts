import tap from 'tap'
import { code } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { readFixture } from './fixtures.js'
import { boot, LONG } from './scenario.js'
import { load } from './snapshot.js'

const { list, history, keys } = readFixture('3f0dea3', 'titles')

const server = await startRedis()
await load(server.client(), keys)
const app = await boot(server)
tap.teardown(() => app.close().finally(server.stop))
const queue = app.createTitleQueue('titles', { history: LONG, units: { pixel: ['p1'] } })

tap.test('titles that configure made stay, and those that have left the options go with their turns', async (t) => {
  t.has((await queue.list()).titles, list.titles.filter(({ titleId }) => titleId !== 'watch'))
  t.has(await queue.request({ userId: 'new', titleId: 'tablet' }), { unit: 't1' })
  t.has(await queue.request({ userId: 'new', titleId: 'licence' }), { status: 'granted' })
  for (const titleId of ['iPhone', 'watch', 'unlisted']) {
    await t.rejects(queue.request({ userId: 'new', titleId }), code('UNKNOWN_TITLE'))
  }
  for (const [userId, titleId] of [['holds', 'iphone'], ['waits', 'iphone'], ['plain', 'unlisted']]) {
    t.equal(await queue.release({ userId, titleId }), 'released')
  }
  t.same((await queue.list()).titles.map(({ titleId }) => titleId), ['licence', 'pixel', 'tablet'])
})

tap.test('a stored consumer gets the events that those turns have pushed past the stored maxHistory', async (t) => {
  t.match((await app.coordination.health()).problems, [/"bot" .* is 13 events behind/])
  const got = []
  queue.consume('bot', ({ id }) => void got.push(id))
  await until(() => got.length === 13)
  t.same(got.slice(0, history.length), history.map(({ id }) => id).reverse())
})

// short-lived.json has what a release keeps for minutes at most. These tests move its times to the present, and leave
// every other byte.
import tap from 'tap'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { readFixture, RELEASES } from './fixtures.js'
import { boot, ERROR, LONG_VALUE, VALUE } from './scenario.js'
import { load } from './snapshot.js'

const server = await startRedis()
const redis = server.client()
const app = await boot(server)
tap.teardown(() => app.close().finally(server.stop))

/** Stores the ended turns as if they had been captured `age` milliseconds ago. The keys themselves stay live. */
async function loadEndings (endings, age: number): Promise<number> {
  await Promise.all(endings.keys.map(({ key }) => redis.del(key)))
  const shift = Date.now() - age - endings.capturedAt
  const later = (time: string | number) => Number(time) + shift
  await load(redis, endings.keys.map((row) => {
    const live = { ...row, expiresAt: Date.now() + 600_000 }
    if (row.type === 'zset') return { ...live, value: row.value.map(([name, time]) => [name, later(time)]) }
    if (!row.key.includes(':reasons:')) return live
    return { ...live, value: row.value.map(([name, text]) => [name, text.replace(/\d+$/, later)]) }
  }))
  return shift
}

const queue = app.createTitleQueue('endings', { prepare: 'remote' })

/** Waits for the stored claim, which then ends as it did under the release. No wake-up comes, so the waiter polls. */
async function waitFor (outcomes, id: string): Promise<unknown> {
  const { claim, shared } = outcomes[id]
  await load(redis, [{ ...claim, expiresAt: Date.now() + 4000 }])
  const [answer] = await Promise.all([
    app.dedupe.run<unknown>(id, () => 'ran again', { onDuplicate: 'share' }),
    until(async () => await redis.get(claim.key) !== claim.value).then(async () => {
      const value = shared.value.map(([field, bytes]) => [field, field === 'at' ? `${Date.now() + 1}000` : bytes])
      await load(redis, [{ ...shared, value, expiresAt: Date.now() + 60_000 }])
      await redis.del(claim.key)
    })
  ])
  return answer
}

for (const commit of RELEASES) {
  const { endings, outcomes } = readFixture(commit, 'short-lived')

  tap.test(`a turn that ended under the release still says why (${commit})`, async (t) => {
    await loadEndings(endings, 0)
    for (const [turn, answer] of endings.answers) t.strictSame(await queue.check(turn), answer, turn.userId)
  })

  tap.test(`after ten minutes its reason is forgotten, and later endings clear it away (${commit})`, async (t) => {
    await loadEndings(endings, 601_000)
    for (const [turn] of endings.answers) t.has(await queue.check(turn), { reason: 'not-requested' }, turn.userId)

    const later = { userId: 'later', titleId: 'halo' }
    for (let i = 0; i < endings.answers.length; i++) await queue.request(later).then(() => queue.release(later))
    const { key } = endings.keys.find((row) => row.key.includes(':reasons:'))
    t.equal(await redis.hlen(key), 1)
  })

  tap.test(`a waiting duplicate gets the value or the error that the release left for it (${commit})`, async (t) => {
    const [value, long] = await Promise.all([
      waitFor(outcomes, 'value'), waitFor(outcomes, 'long'), t.rejects(waitFor(outcomes, 'error'), ERROR)
    ])
    t.strictSame([value, long], [VALUE, LONG_VALUE])
  })
}

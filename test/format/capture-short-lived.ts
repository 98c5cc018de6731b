// Writes short-lived.json, with the keys that last for minutes: `npx tsx test/format/capture-short-lived.ts <commit>`.
import { ignore } from '../../core/common/promises.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { writeFixture } from './fixtures.js'
import { boot, ERROR, LONG_VALUE, ODD_TURN, VALUE } from './scenario.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const redis = server.client({ protocol: 2 })
const [app, other] = [await boot(server), await boot(server)]

/** Ends a turn in each way. Its user is named after the reason. */
async function endings () {
  const prepare = ({ userId }) => { if (userId === 'failed') throw new Error('No device') }
  const queue = app.createTitleQueue('endings', { prepare })
  const turn = (userId: string) => ({ userId, titleId: 'halo' })
  const granted = (name) => until(async () => (await queue.check(name)).status === 'granted')
  const emptied = () => until(async () => (await queue.list()).titles.length === 0)

  await queue.request(turn('released'))
  await granted(turn('released'))
  for (const userId of ['cancelled', 'kicked']) await queue.request(turn(userId))
  await queue.request(turn('idle'), { idleTimeout: 100 })
  await queue.release(turn('cancelled'))
  await queue.kick(turn('kicked'))
  await until(async () => (await queue.line('halo')).length === 0)
  await queue.release(turn('released'))
  await other.createTitleQueue('endings', { prepare: 'remote', hold: 100 }).request(turn('expired'))
  await queue.request(turn('failed'))
  await queue.request(ODD_TURN)
  await queue.kick(ODD_TURN)
  await emptied()

  const turns = [...['released', 'cancelled', 'kicked', 'idle', 'expired', 'failed'].map(turn), ODD_TURN]
  const answers = await Promise.all(turns.map(async (name) => [name, await queue.check(name)]))
  return { answers, capturedAt: Date.now(), keys: await snapshot(redis, '*:title-queue:*:endings') }
}

/** The claim of work that another instance waits for, and the outcome that the work then leaves for it. */
async function outcome (id: string, work: () => unknown) {
  let finish = ignore
  const running = app.dedupe.run(id, () => new Promise<void>((resolve) => { finish = resolve }).then(work))
  const claim = async () => (await snapshot(redis, '*}:dedupe:*'))[0]
  const lone = await until(claim)
  const waiting = other.dedupe.run(id, ignore, { onDuplicate: 'share' })
  const watched = await until(async () => {
    const current = await claim()
    return current.value !== lone.value && current
  })
  finish()
  await Promise.allSettled([running, waiting])
  const [shared] = await snapshot(redis, '*}:dedupe-outcome:*')
  await redis.del(shared.key)
  return { claim: watched, shared }
}

const captured = {
  endings: await endings(),
  outcomes: {
    value: await outcome('value', () => VALUE),
    long: await outcome('long', () => LONG_VALUE),
    error: await outcome('error', () => Promise.reject(Object.assign(new Error(), ERROR)))
  }
}
await Promise.all([app.close(), other.close()])
await server.stop()
writeFixture('short-lived', JSON.stringify(captured, null, 2))

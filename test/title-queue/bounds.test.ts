// The work of one call does not grow with the queue.
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { until } from '../support/until.js'
import { onRedis, turn } from './support.js'

const { backend, redis } = await onRedis()
const client = redis.client()

const numbers = (count: number) => Array.from({ length: count }, (_, i) => i)
const statistic = async (name: string) => Number(new RegExp(`${name}:(\\d+)`).exec(await client.info('stats'))[1])

/** The most commands that one script has run during `work`. */
async function longestScript (work): Promise<number> {
  const monitor = await client.monitor()
  let [count, most, isOver] = [0, 0, false]
  monitor.on('monitor', (_time, [command], source) => {
    count = source === 'lua' ? count + 1 : 0
    most = Math.max(most, count)
    isOver ||= command.toLowerCase() === 'echo'
  })
  await work()
  await client.echo('over')
  await until(() => isOver)
  monitor.disconnect()
  return most
}

tap.test('a listing of very many holders and units is whole, and is read in short scripts', async (t) => {
  const units = numbers(1000).map((i) => `p${i}`)
  const { titleQueue: queue } = await backend.app(t, { titleQueue: { capacity: 2000 } })
  await queue.configure('B', { units })
  for (const [titleId, count] of [['A', 2000], ['B', 450], ['C', 1]]) {
    await Promise.all(numbers(count).map((i) => queue.request(turn(`ü${i}`, titleId))))
  }
  let titles
  const commands = await longestScript(async () => ({ titles } = await queue.list()))
  t.ok(commands > 100 && commands < 500, `${commands} commands`)
  t.same(titles.map(({ holders }) => new Set(holders.map(({ userId }) => userId)).size), [2000, 450, 1])
  t.same(titles.map(({ holders }) => holders.length), [2000, 450, 1])
  t.same(titles[1].units.map(({ unit }) => unit), units.toSorted())
  t.equal(titles[1].units.filter(({ state }) => state === 'held').length, 450)
})

tap.test('a slow consumer reads each event about once', async (t) => {
  const { titleQueue: queue } = await backend.app(t, { titleQueue: { history: '1h' } })
  for (const i of numbers(100)) await queue.request({ ...turn(`u${i}`), data: 'x'.repeat(4000) })
  const before = await statistic('total_net_output_bytes')
  let handled = 0
  const consumer = queue.consume('slow', () => sleep(120).then(() => handled++))
  await until(() => handled >= 10)
  await consumer.stop()
  const bytes = (await statistic('total_net_output_bytes') - before) / handled
  t.ok(bytes > 4000 && bytes < 8000, `${Math.round(bytes)} bytes an event`)
})

import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Bench, type Contender, contest } from '../support/contest.js'
import { Connection, get, post } from '../support/http.js'
import { type Line, versus } from '../support/lines.js'
import { median } from '../support/statistics.js'
import { Worker } from '../support/worker.js'

/** Lets a long poll settle in. The yardstick pauses as long, so that both start from idle processes. */
const PAUSE_MS = 5

/** Times one event, given a connection to each of two instances. */
type Timing = (first: Connection, second: Connection) => Promise<number>

let turns = 0

const handOver: Timing = async (first, second) => {
  const [holder, next] = [{ userId: `user-${turns++}`, titleId: 'A' }, { userId: `user-${turns++}`, titleId: 'A' }]
  await first.send(post('/request-title', holder), '"granted"')
  await second.send(post('/request-title', next), '"waiting"')
  const told = second
    .send(get(`/check-access?userId=${next.userId}&titleId=A&wait=20000`), '"granted"')
    .then(() => performance.now())
  await sleep(PAUSE_MS)
  const began = performance.now()
  const [toldAt] = await Promise.all([told, first.send(post('/abort-title', holder), '"released"')])
  assert.ok(toldAt > began, 'The title was granted before its release')
  await second.send(post('/abort-title', next), '"released"')
  return toldAt - began
}

const roundTrip: Timing = async (first) => {
  await sleep(PAUSE_MS)
  const began = performance.now()
  await first.send(get('/ping'), 'PONG')
  return performance.now() - began
}

export async function longPoll (bench: Bench): Promise<Line[]> {
  const contender = (name: string, time: Timing): Contender => ({
    name,
    async start () {
      const start = (): Promise<Worker> => Worker.start('servers', { url: bench.url, library: 'titles' })
      const open = async (worker: Worker): Promise<Connection> => Connection.open(await worker.call('port'))
      const workers = await Promise.all([start(), start()])
      const connections = await Promise.all([open(workers[0]), open(workers[1])])
      return {
        workers,
        async sample (ms) {
          const times: number[] = []
          for (const began = performance.now(); performance.now() - began < ms;) times.push(await time(...connections))
          return { operations: times.length, delay: median(times) * 1000 }
        },
        close: () => connections.forEach((connection) => connection.close())
      }
    }
  })
  const [ours, ...yardstick] = await contest(
    bench,
    contender('ours', handOver),
    [contender('one round trip of HTTP and Redis', roundTrip)],
    { warmUp: 3000, ms: 400, rounds: 9 }
  )
  return [versus('a release reaches a long poll elsewhere: µs', 'delay', ours, yardstick, { atMost: 5 })]
}

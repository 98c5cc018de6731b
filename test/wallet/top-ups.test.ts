// Two processes take top-ups through every kind of fault. Each top-up is sent again until it is answered with a 201.
import { randomInt, randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { bundleApp } from '../support/bundle.js'
import { openPool, startPostgres, urlOf } from '../support/postgres.js'
import { startProcess } from '../support/processes.js'
import { ask, HOST, startRedis } from '../support/redis.js'
import { startCommitProxy } from './commit-proxy.js'

const USERS = 50
const CLIENTS = 8
const POINTS = ['before', 'after'].flatMap((when) => ['charge', 'credit'].map((step) => `${when} ${step} commits`))

t.setTimeout(600_000)
const program = await bundleApp(new URL('app.ts', import.meta.url), t.testdir())

/** A card provider that honours idempotency keys. `charges` has the order of each charge that it really made. */
async function startProvider (t: Test) {
  const byKey = new Map<string, string>()
  const charges: string[] = []
  const server = createServer(({ url }, response) => {
    const { key, order } = Object.fromEntries(new URLSearchParams(url.slice(2)))
    if (!byKey.has(key)) byKey.set(key, `ch_${charges.push(order)}`)
    response.end(byKey.get(key))
  })
  await once(server.listen(0, HOST), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  return { url: `http://${HOST}:${server.address().port}`, charges }
}

async function play (t: Test, { count, withRedis = true, control = false }) {
  const [postgres, redis, provider] = await Promise.all([startPostgres(), startRedis(), startProvider(t)])
  const proxy = await startCommitProxy(postgres)
  const db = openPool(postgres.url)
  t.teardown(() => Promise.all([db.end(), proxy.stop(), redis.stop(), postgres.stop()]))
  await db.query(`CREATE TABLE wallets AS SELECT n AS user_id, 0 AS cents FROM generate_series(1, ${USERS}) AS n;
    CREATE TABLE credits (id serial, top_up text)`)
  const start = () => startProcess(t, program, {
    REDIS_URL: withRedis ? redis.url : '',
    DATABASE_URL: urlOf(proxy.port),
    PROVIDER_URL: provider.url,
    CONTROL: control ? 'yes' : ''
  })
  const apps = await Promise.all([start(), start()])

  const topUps = []
  const refusals: Record<string, number> = {}
  async function send ({ key, body, answers }): Promise<void> {
    for (const deadline = performance.now() + 60_000; performance.now() < deadline; await sleep(randomInt(20, 100))) {
      const { status, text } = await fetch(`${apps[randomInt(2)].url}/top-up`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', 'idempotency-key': key },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(500)
      }).then(async (response) => ({ status: response.status, text: await response.text() })).catch(() => ({}))
      if (status === 201) return void answers.add(text)
      const refusal = status === undefined ? 'no answer' : JSON.parse(text).code ?? status
      refusals[refusal] = (refusals[refusal] ?? 0) + 1
    }
  }
  /** Sends new top-ups, a tenth of them twice at once, and some that were answered long ago. */
  async function sendRound (size: number): Promise<void> {
    const fresh = Array.from({ length: size }, () => ({
      key: randomUUID(), body: { userId: randomInt(USERS) + 1, cents: randomInt(1, 1000) }, answers: new Set()
    }))
    topUps.push(...fresh)
    const queue = fresh.entries()
    await Promise.all(Array.from({ length: CLIENTS }, async () => {
      for (const [index, topUp] of queue) {
        await Promise.all([send(topUp), index % 10 === 0 && send(topUp)])
        if (index % 10 === 5) await send(topUps[randomInt(topUps.length)])
      }
    }))
  }

  // Each fault is set up, and gives the function that sees it through while a round of top-ups is sent.
  const trap = (signal: string, point: string) => async () => {
    const index = randomInt(2)
    const app = apps[index]
    app.send({ point, signal })
    await app.message((message) => message === 'set')
    return async () => {
      await app.message((message) => message === 'sprung')
      if (signal === 'SIGSTOP') return sleep(2000).then(() => app.thaw())
      if (app.running) await once(app.child, 'exit')
      apps[index] = await start()
    }
  }
  const inMidRound = (fault: () => Promise<unknown>) => async () => {
    const charged = provider.charges.length
    return async () => {
      while (provider.charges.length < charged + 20) await sleep(1)
      await fault()
    }
  }
  const faults = [
    ...['SIGKILL', 'SIGSTOP'].flatMap((signal) => POINTS.map((point) => trap(signal, point))),
    inMidRound(() => proxy.loseReplies(12)),
    inMidRound(() => postgres.crash().then(() => sleep(300)).then(postgres.restart)),
    ...withRedis ? [inMidRound(() => ask(redis, 'FLUSHALL'))] : [],
    ...withRedis ? [inMidRound(() => redis.kill().then(() => sleep(1500)).then(redis.restart))] : []
  ]
  const rounds = count / 100
  for (let round = 0; round < rounds; round++) {
    const seeThrough = await faults[round % faults.length]()
    await Promise.all([seeThrough(), sendRound(100)])
  }
  t.comment(`${count} top-ups through ${rounds} faults. The tries that failed: ${JSON.stringify(refusals)}`)

  const { rows: credits } = await db.query('SELECT id, top_up FROM credits')
  const { rows: wallets } = await db.query('SELECT user_id, cents FROM wallets')
  const paidBy = (user) => topUps.reduce((sum, { body }) => sum + (body.userId === user ? body.cents : 0), 0)
  const notOnce = (keys: string[]) => {
    const counts = new Map<string, number>()
    for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1)
    return topUps.filter(({ key }) => counts.get(key) !== 1).length
  }
  const answerTo = new Map(credits.map(({ id, top_up: key }) => {
    return [key, JSON.stringify({ chargeId: `ch_${provider.charges.indexOf(key) + 1}`, creditId: id })]
  }))
  return {
    topUps: topUps.length,
    notChargedOnce: notOnce(provider.charges),
    notCreditedOnce: notOnce(credits.map((credit) => credit.top_up)),
    wronglyAnswered: topUps.filter(({ key, answers }) => answers.size !== 1 || !answers.has(answerTo.get(key))).length,
    wrongWallets: wallets.filter((wallet) => wallet.cents !== paidBy(wallet.user_id)).length,
    neededAnOperator: refusals.FST_COORD_OUTCOME_UNKNOWN ?? 0,
    running: apps.filter((app) => app.running).length
  }
}

const RIGHT = {
  topUps: 5000,
  notChargedOnce: 0,
  notCreditedOnce: 0,
  wronglyAnswered: 0,
  wrongWallets: 0,
  neededAnOperator: 0,
  running: 2
}

t.test('5,000 top-ups are each charged once, credited once and answered', async (t) => {
  t.strictSame(await play(t, { count: 5000 }), RIGHT)
})

t.test('so they are with redis: false in both processes', async (t) => {
  t.strictSame(await play(t, { count: 5000, withRedis: false }), RIGHT)
})

t.test('without steps, the same faults credit some top-ups twice', async (t) => {
  const result = await play(t, { count: 1200, control: true })
  t.comment(JSON.stringify(result))
  t.ok(result.notCreditedOnce > 0 && result.wrongWallets > 0)
})

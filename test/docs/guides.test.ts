import { once } from 'node:events'
import { mock } from 'node:test'
import { setImmediate as nextPass } from 'node:timers/promises'
import t, { type Test } from 'tap'
import { deferred } from '../../core/common/promises.js'
import { createMemoryStore } from '../../index.js'
import { code, startApp } from '../support/apps.js'
import { listen } from '../support/listen.js'
import { until } from '../support/until.js'
import { readPage, samplesOf, sampleWith } from './pages.js'
import { authenticate, post, runSample, statusesOf, times } from './run-sample.js'

const guide = (name: string, text: string) => sampleWith(`docs/guides/${name}.md`, text)

const samples = {
  plans: guide('plans', 'const cap') + guide('plans', 'const quota').replace('[quota, trial]', '[quota, trial, cap]'),
  pacing: guide('pacing', 'function sendSms'),
  login: guide('login', '/login'),
  'scheduled-job': guide('scheduled-jobs', 'function schedule'),
  leader: guide('scheduled-jobs', 'locks.lead'),
  'cache-stampede': guide('sharing-work', 'function getProduct'),
  'shared-response': guide('sharing-work', '/report'),
  'nested-locks': guide('locking', 'function adjust'),
  titles: guide('title-queue', 'holdersOnly')
}

/** Runs a guide's sample on two apps with one store. Gives each app with what the sample exports there. */
async function startSample (t: Test, name: keyof typeof samples, standIns: object, options = {}) {
  const store = createMemoryStore()
  async function start () {
    let exported
    const app = await startApp(t, { store, ...options }, async (app) => {
      exported = await runSample(samples[name], { app, authenticate, ...standIns })
    })
    return { app, ...exported }
  }
  return [await start(), await start()]
}

t.test('plans, streamed', async (t) => {
  const subscribedAt = new Date(Date.now() - 86_400_000)
  const rest = deferred<void>()
  const [a] = await startSample(t, 'plans', {
    accountOf: ({ user: { id } }) => ({ id, plan: 'free', subscribedAt }),
    model: {
      async answer ({ failsAfter }, { onText }) {
        if (failsAfter !== 'nothing') onText('Hello')
        await rest.promise
        await nextPass()
        if (failsAfter !== undefined) throw new Error('The model is away')
        return { tokens: 700 }
      }
    }
  })
  const url = `${await listen(a.app)}/chat/stream`
  const chat = (user, body, signal?) => fetch(url, {
    method: 'POST', headers: { 'x-user': user, 'content-type': 'application/json' }, body: JSON.stringify(body), signal
  })
  const tokensOf = async (user) => {
    await until(async () => (await a.app.locks.inspect(`plan:${user}`)).holders.length === 0)
    const { items } = await a.app.quotas.list({ prefix: `plan:${user}` })
    return items.flatMap(({ limits }) => limits).find(({ name }) => name === 'tokens')?.used ?? 0
  }

  const [leaver, arrival] = [new AbortController(), once(a.app.server, 'request')]
  await chat('ada', {}, leaver.signal)
  leaver.abort()
  await once((await arrival)[1], 'close')
  await nextPass()
  t.equal((await a.app.locks.inspect('plan:ada')).holders.length, 1, 'a request counts while its model works')
  rest.resolve()
  t.equal(await tokensOf('ada'), 700, 'a client that leaves pays for the whole answer')
  t.same([await (await chat('bo', {})).text(), await tokensOf('bo')], ['Hello', 700])
  t.same([(await chat('cy', { failsAfter: 'nothing' })).status, await tokensOf('cy')], [500, 0])
  await t.rejects(chat('di', { failsAfter: 'text' }).then((response) => response.text()))
  t.equal(await tokensOf('di'), 4000, 'an answer that breaks off keeps its reservation')
  a.app.server.closeAllConnections()
})

t.test('plans', async (t) => {
  const subscribedAt = new Date(Date.now() - 86_400_000)
  const upgraded = new Set()
  const slow = deferred<void>()
  let running = 0
  const [a, b] = await startSample(t, 'plans', {
    accountOf: ({ user: { id } }) => ({ id, plan: upgraded.has(id) ? 'pro' : 'free', subscribedAt }),
    model: {
      async answer ({ tokens, waits }) {
        if (tokens === undefined) throw new Error('The model is away')
        if (waits) running++
        if (waits) await slow.promise
        return { text: 'Hello', tokens }
      }
    }
  })
  const chat = (on, user, payload) => post(on, '/chat', payload, { 'x-user': user })
  const usedBy = async (user) => {
    const { items } = await a.app.quotas.list({ prefix: `plan:${user}` })
    return Object.fromEntries(items.flatMap(({ limits }) => limits).map(({ name, used }) => [name, used]))
  }

  const answers = []
  for (const on of [a, b, a, b, a, b]) answers.push(await chat(on, 'ada', { tokens: 100 }))
  t.same(statusesOf(answers), [200, 200, 200, 200, 200, 429], 'the minute is counted across instances')
  t.same(await usedBy('ada'), { minute: 5, tokens: 500 }, 'answers cost what they used, and a refusal nothing')
  upgraded.add('ada')
  t.equal((await chat(a, 'ada', { tokens: 100 })).statusCode, 200, 'an upgrade applies at once')
  t.equal((await chat(b, 'ada', {})).statusCode, 500)
  t.same(await usedBy('ada'), { minute: 6, tokens: 600 }, 'it keeps what was used, and a failure is refunded')
  const usage = await b.app.inject({ url: '/usage', headers: { 'x-user': 'ada' } })
  t.has(usage.json(), { limits: { minute: { used: 6 }, tokens: { used: 600, remaining: 4_999_400 } } })

  const open = Promise.all([a, b].map((on) => chat(on, 'bo', { tokens: 10, waits: true })))
  await until(() => running === 2)
  const third = await chat(a, 'bo', { tokens: 10 })
  t.has(third.json(), { statusCode: 429, ...code('LOCK_BUSY') }, 'a third request at once is refused')
  t.same(await usedBy('bo'), { minute: 2, tokens: 8000 }, 'and refunded, while the other two hold reservations')
  slow.resolve()
  await open
  t.same(await usedBy('bo'), { minute: 2, tokens: 20 }, 'of which they give back the rest')

  upgraded.add('cy')
  for (const on of [a, b, a, b]) await chat(on, 'cy', { tokens: 4000 })
  await chat(a, 'cy', { tokens: 1 })
  upgraded.delete('cy')
  t.match((await chat(b, 'cy', { tokens: 1 })).json(), { statusCode: 429, message: /"tokens"/ }, '3,999 are too few')
})

t.test('pacing', async (t) => {
  mock.timers.enable({ apis: ['setTimeout', 'Date'], now: Date.now() })
  try {
    const sent = []
    const instances = await startSample(t, 'pacing', {
      smsProvider: { send: async (to) => sent.push({ to, at: Date.now() }) }
    })
    const refusals = []
    for (let to = 0; to < 300; to++) {
      instances[to % 2].sendSms(to, 'Hello').catch((error) => refusals.push(error.statusCode))
      await nextPass()
    }
    for (let step = 0; step < 2000 && sent.length + refusals.length < 300; step++) {
      mock.timers.tick(20)
      await nextPass()
    }

    t.same(sent.map(({ to }) => to), times(sent.length, (to) => to), 'calls go out in arrival order')
    t.same(sent.slice(10).filter(({ at }, index) => at - sent[index].at < 1000), [], 'and ten a second at most')
    t.ok(sent.length >= 260 && sent.length <= 280, `about 270 get through within the wait: ${sent.length}`)
    t.same(refusals, times(300 - sent.length, () => 503), 'the rest are refused')
  } finally {
    mock.timers.reset()
  }
})

t.test('pacing obeys Retry-After on every instance, and serves urgent calls first', async (t) => {
  mock.timers.enable({ apis: ['setTimeout', 'Date'], now: 1_800_000_000_000 })
  try {
    const pauses = [[new Date(Date.now() + 20_000).toUTCString(), 20_000], ['7', 7000], [undefined, 1000]]
    for (const [header, pause] of pauses) {
      const [start, sent] = [Date.now(), []]
      const send = async (to) => sent.push([to, Date.now() - start]) > 1
        ? new Response()
        : new Response(null, { status: 429, headers: header && { 'retry-after': header } })
      const [a, b] = await startSample(t, 'pacing', { smsProvider: { send } })
      const calls = []
      for (const [on, to, urgent] of [[a, 'first', false], [b, 'later', false], [b, 'urgent', true]]) {
        calls.push(on.sendSms(to, 'Hello', { urgent }))
        await nextPass()
      }
      for (let step = 0; step < 300 && sent.length < 4; step++) {
        mock.timers.tick(100)
        await nextPass()
      }
      t.same(sent.map(([to]) => to), ['first', 'urgent', 'first', 'later'])
      t.ok(sent[1][1] >= pause && sent[3][1] <= pause + 200, `they paused for ${sent[1][1]} ms`)
      await Promise.all(calls)
    }
  } finally {
    mock.timers.reset()
  }
})

t.test('a login', async (t) => {
  let checks = 0
  const signIn = async (name, password) => ++checks && password === 'right' ? { name } : undefined
  const instances = await startSample(t, 'login', { accounts: { signIn } })
  let sent = 0
  const login = (email, password, remoteAddress = `2001:db8::${++sent}`) =>
    instances[sent % 2].app.inject({ method: 'POST', url: '/login', payload: { email, password }, remoteAddress })

  for (let i = 0; i < 10; i++) t.equal((await login('ada@a.example', 'right')).statusCode, 200)
  checks = 0
  const guesses = await Promise.all(times(30, (n) => login(n % 2 ? 'ada@a.example' : ' ADA@a.example', 'wrong')))
  t.same([checks, statusesOf(guesses).filter((status) => status === 429).length], [5, 25], 'five guesses get through')
  t.has((await login('ada@a.example', 'right')).headers, { 'retry-after': '900' })
  t.equal((await login('ada@a.example', 'right', '192.0.2.1')).statusCode, 200, 'its owner gets in from elsewhere')
  t.equal((await login('漢'.repeat(100), 'wrong', '2001:db8:ffff:ffff::1')).statusCode, 401)

  await instances[0].letBackIn(' Ada@a.example')
  t.equal((await login('ada@a.example', 'right')).statusCode, 200, 'support lets it back in')

  const spray = await Promise.all(times(120, (n) => login(`${n}@a.example`, 'wrong', '192.0.2.2')))
  t.equal(statusesOf(spray).filter((status) => status === 401).length, 100, 'many accounts are limited together')
})

t.test('a scheduled job', async (t) => {
  const HOUR = 3_600_000
  const timers = []
  const runs = []
  let job = deferred<void>()
  const [a, b] = await startSample(t, 'scheduled-job', {
    // The sample's timers fire when the test says so, and its clock stands at half past ten.
    Date: class extends Date { static now = () => 10.5 * HOUR },
    setTimeout: (fire, delay) => timers[timers.push({ fire, delay }) - 1],
    clearTimeout: (timer) => { timer.cleared = true },
    sendInvoices: (dueBy) => {
      runs.push(dueBy.getTime() / HOUR)
      return job.promise
    }
  })
  const calls = []
  const errors = []
  for (const { app } of [a, b]) {
    const { run } = app.dedupe
    app.dedupe.run = (...given) => calls[calls.push(run(...given)) - 1]
    app.log.error = ({ err }) => errors.push(err.message)
  }
  const fire = (count) => timers.splice(0, count).forEach((timer) => timer.fire())

  t.same(timers.map(({ delay }) => delay), [HOUR / 2, HOUR / 2], 'both wait for the full hour')
  fire(2)
  await until(() => runs.length > 0)
  job.resolve()
  await Promise.all(calls)
  t.same(runs, [11], 'timers that fire together make one run')

  for (let instance = 0; instance < 2; instance++) {
    fire(1)
    await Promise.all(calls)
  }
  t.same(runs, [11, 12], 'a late instance does not repeat a tick')

  job = deferred<void>()
  fire(2)
  await until(() => runs.length > 2)
  job.reject(new Error('No mail'))
  await until(() => errors.length === 2)
  t.same([runs, errors], [[11, 12, 13], ['No mail', 'No mail']], 'both log a failure, and neither tries again')

  fire(1)
  await until(() => errors.length === 3)
  fire(1)
  await until(() => errors.length === 4)
  t.same(runs, [11, 12, 13, 14], 'a late instance does not repeat a tick that has failed')

  await Promise.all([a.app.close(), b.app.close()])
  t.same(timers.map(({ cleared }) => cleared), [true, true], 'closing clears the timers')
})

t.test('a cache stampede', async (t) => {
  const entries = new Map()
  let load = deferred<object>()
  let loads = 0
  let slowRead = Promise.resolve()
  const [a, b] = await startSample(t, 'cache-stampede', {
    cache: {
      async get (key) {
        const entry = entries.get(key)
        await slowRead
        return entry
      },
      set: async (key, value) => entries.set(key, value)
    },
    catalogue: {
      load () {
        loads++
        return load.promise
      }
    }
  })
  const stampede = () => Promise.allSettled(times(100, (index) => [a, b][index % 2].getProduct('mug')))
  const product = { id: 'mug', name: 'Mug' }

  const failed = stampede()
  await until(() => loads > 0)
  load.reject(new Error('The database is away'))
  t.same((await failed).map(({ reason }) => reason?.message), times(100, () => 'The database is away'))
  t.equal(loads, 1, 'a failed load is shared')

  load = deferred<object>()
  const loaded = stampede()
  await until(() => loads > 1)
  const read = deferred<void>()
  slowRead = read.promise
  const straggler = b.getProduct('mug')
  load.resolve(product)
  t.same((await loaded).map(({ value }) => value), times(100, () => product))
  t.equal(loads, 2, 'and not kept: the next hundred callers share one more')

  read.resolve()
  t.same([await straggler, loads], [product, 2], 'a caller that missed just before the load ended does not load')
  entries.clear()
  t.same([await a.getProduct('mug'), loads], [product, 3], 'the cache alone decides how long an entry lasts')
})

t.test('nested locks', async (t) => {
  let count = 0
  const fences = []
  const inventory = {
    read: () => nextPass(count),
    async write (_sku, value, fence) {
      count = value
      fences.push(fence)
    }
  }
  const [a, b] = await startSample(t, 'nested-locks', { inventory })

  await Promise.all([a, b, a, b].flatMap((on) => [on.restock('mug', 5), on.exchange('mug')]))
  t.equal(count, 20, 'no update is lost')
  t.same([fences.length, new Set(fences).size], [12, 8], 'both steps of an exchange use one lease')
  t.same(fences, fences.toSorted((x, y) => x - y), 'and nobody writes between them')

  await t.rejects(a.app.locks.run('stock:cup', (lease) => a.adjust(lease, 'mug', 1)), /needs the lock stock:mug/)
  const revoked = a.app.locks.run('stock:mug', async (lease) => {
    await b.app.locks.revoke('stock:mug', { fence: lease.fence })
    await until(() => lease.signal.aborted)
    await a.adjust(lease, 'mug', 1)
  })
  await t.rejects(revoked, code('LOCK_LOST'))

  const [impatient] = await startSample(t, 'nested-locks', { inventory }, { locks: { wait: '20ms' } })
  await t.rejects(impatient.app.locks.run('stock:mug', () => impatient.restock('mug', 1)), code('LOCK_BUSY'))
  t.equal(count, 20, 'the wrong lease, a lost lease and a nested run write nothing')
})

t.test('a leader', async (t) => {
  let running = 0
  const seen = []
  async function sendBatch (signal) {
    seen.push(++running)
    await once(signal, 'abort')
    running--
  }
  const [a] = await startSample(t, 'leader', { mailer: { sendBatch } })
  await until(async () => (await a.app.locks.inspect('mailer')).waiting === 1)
  await a.app.close()
  await until(() => seen.length === 2)
  t.same(seen, [1, 1], 'the second instance takes over once the first has stopped')
})

t.test('a shared response', async (t) => {
  const done = deferred<void>()
  const runs = []
  let arrived = 0
  const [a, b] = await startSample(t, 'shared-response', {
    authenticate: (request) => authenticate(request).then(() => void arrived++),
    async report ({ user }) {
      runs.push(user.id)
      await done.promise
      return { of: user.id }
    }
  })
  const ask = ({ app }, user) => app.inject({ url: '/report', headers: { 'x-user': user } })
  const answers = Promise.all([ask(a, 'ada'), ask(b, 'ada'), ask(b, 'bo')])
  await until(() => arrived === 3 && runs.length >= 2)
  await nextPass()
  done.resolve()
  t.same((await answers).map((response) => response.json().of), ['ada', 'ada', 'bo'])
  t.same(runs.sort(), ['ada', 'bo'], 'each user has one run')
})

t.test('only the holder of a title may play', async (t) => {
  const [a, b] = await startSample(t, 'titles', { device: { assign: async () => {} } })
  for (const user of ['ada', 'bo']) await post(a, '/api/request-title', { titleId: 'halo' }, { 'x-user': user })
  await b.app.inject({ url: '/api/check-access?titleId=halo&wait=20s', headers: { 'x-user': 'ada' } })
  const plays = await Promise.all(['ada', 'bo'].map((user) => post(b, '/api/play/halo', {}, { 'x-user': user })))
  t.same(statusesOf(plays), [200, 403])
})

t.test('these guides have no sample that is left out above', async (t) => {
  const run = Object.values(samples).join('').replace('[quota, trial, cap]', '[quota, trial]')
  for (const name of ['plans', 'pacing', 'login', 'scheduled-jobs', 'sharing-work']) {
    t.same(samplesOf(readPage(`docs/guides/${name}.md`)).filter(({ code }) => !run.includes(code)), [], name)
  }
})

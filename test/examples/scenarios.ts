import type { Test } from 'tap'
import { type AppProcess, until } from '../support/processes.js'
import { get, post, tally } from './support.js'

/** What the example promises, checked through `a` and `b`, which may be one process. */
export function testScenarios (t: Test, a: AppProcess, b: AppProcess): void {
  const either = (index: number): AppProcess => index % 2 === 0 ? a : b
  const printed = (pattern: RegExp): string[] => [...new Set([a, b])].flatMap((app) => app.output.match(pattern) ?? [])

  const inWallet = (index: number, path: string, key: string, body = {}) =>
    post(either(index), `/wallet/${path}`, body, { 'idempotency-key': key })
  const balanceOf = async (user: string) => (await get(b, `/wallet/${user}`)).body.balance

  t.test('a wallet is topped up once for each key, and spends no more than it has', async (t) => {
    const topUps = await Promise.all([0, 1, 2].map((index) => inWallet(index, 'cy/top-up', 'one', { cents: 60 })))
    t.has(topUps, Array(3).fill({ status: 201, body: { chargeId: topUps[0].body.chargeId, balance: 60 } }))
    t.same(printed(/The provider charges .*/g), ['The provider charges a card 60 cents'])
    const images = await Promise.all([0, 1, 2, 3].map((index) => inWallet(index, 'cy/images', `image ${index}`)))
    t.same([tally(images.map(({ status }) => status)), await balanceOf('cy')], [{ 200: 2, 402: 2 }, 10])
    await inWallet(0, 'cy/top-up', 'two', { cents: 50 })
    for (const index of [0, 1, 2, 3]) t.has(await inWallet(index, 'cy/images', `image ${index}`), { status: 200 })
    t.equal(await balanceOf('cy'), 10)
  })

  t.test('opposite transfers neither deadlock nor lose money', async (t) => {
    for (const user of ['ada', 'bob']) await inWallet(0, `${user}/top-up`, 'opening', { cents: 200 })
    const transfer = (index: number, from: string, to: string, cents: number) =>
      inWallet(index >> 1, `${from}/transfer`, `transfer ${index}`, { to, cents })
    const answers = await Promise.all(Array.from({ length: 100 }, (_, index) => {
      return index % 2 === 0 ? transfer(index, 'ada', 'bob', 3) : transfer(index, 'bob', 'ada', 2)
    }))
    t.same(tally(answers.map(({ status }) => status)), { 200: 100 })
    t.has(await transfer(100, 'ada', 'ada', 50), { body: { balance: 150 } })
    t.has(await transfer(101, 'bob', 'ada', 251), { status: 402 })
    t.same([await balanceOf('ada'), await balanceOf('bob')], [150, 250])
  })

  t.test('a title is prepared once, held by one user, and then passed on', async (t) => {
    const ada = { userId: 'ada', titleId: 'A' }
    t.match(await post(a, '/request-title', ada), {
      status: 202,
      body: { status: 'queued', message: 'Your request for title A has been queued.' }
    })
    t.match(await post(b, '/request-title', { userId: 'bob', titleId: 'A' }), { body: { turn: { status: 'waiting' } } })

    const { body } = await get(b, '/check-access?userId=ada&titleId=A&wait=25s')
    t.equal(body.status, 'granted')
    t.ok(Number(body.remainingMs) > 45_000 && Number(body.remainingMs) <= 60_000, 'for a minute')
    t.has(await get(a, '/check-access?userId=bob&titleId=A'), {
      body: { status: 'waiting', currentHolder: 'ada', position: 1 }
    })
    t.same(printed(/Applying .*/g), ['Applying title A for ada'])

    t.has(await post(b, '/abort-title', ada), { body: { status: 'released' } })
    await until(() => printed(/Applying title A for bob/g).length > 0)
    t.has(await post(a, '/abort-title', { userId: 'bob', titleId: 'A' }), { body: { status: 'cancelled' } })
  })

  t.test('/process refuses a duplicate while the first one runs', async (t) => {
    const first = get(a, '/process?id=one')
    await until(() => printed(/Processing one/g).length > 0)
    const duplicate = get(b, '/process?id=one')

    t.match(await Promise.race([first, duplicate]), { status: 429, body: { status: 'error', message: String } })
    t.match(await first, { status: 200, body: { status: 'ok', data: { id: 'one', timestamp: String } } })
  })

  t.test('a request without an id gets 400', async (t) => {
    for (const path of ['/process', '/process?id=', '/process-shared']) {
      t.match(await get(a, path), { status: 400, body: { status: 'error', message: String } }, path)
    }
  })

  t.test('20 equal calls of /process-shared run the work once, and a later call runs it again', async (t) => {
    const answers = await Promise.all(
      Array.from({ length: 20 }, (_, index) => get(either(index), '/process-shared?id=many'))
    )
    t.match(answers[0], { status: 200, body: { status: 'ok', data: { id: 'many' } } })
    t.equal(new Set(answers.map((answer) => JSON.stringify(answer))).size, 1)
    t.equal(printed(/Processing many/g).length, 1)

    t.notSame(await get(b, '/process-shared?id=many'), answers[0])
    t.equal(printed(/Processing many/g).length, 2)
  })

  t.test('a payment is charged once for each user and key', async (t) => {
    const key = { 'idempotency-key': 'order-1' }
    const answers = await Promise.all([0, 1, 2, 3].map((index) => post(either(index), '/pay/ada', { cents: 500 }, key)))
    const paid = await post(b, '/pay/ada', { cents: 500 }, key)
    t.match(paid, { status: 201, body: { chargeId: String, cents: 500 } })
    for (const answer of answers) t.has(answer, paid)
    t.equal((await post(a, '/pay/ada', { cents: 900 }, key)).status, 422)
    t.equal((await post(a, '/pay/ada', { cents: 500 })).status, 400)
    t.equal((await post(a, '/pay/bob', { cents: 700 }, key)).status, 201)
    await until(() => printed(/Charging 700/g).length > 0)
    t.same(printed(/(?<=Charging )\d+/g).sort(), ['500', '700'])
  })

  t.test('a payment whose client left a busy wallet is made once, and its retry gets the answer', async (t) => {
    const [first, second] = ['one', 'two'].map((order) => ({ 'idempotency-key': order }))
    const busy = post(a, '/pay/cy', { cents: 11 }, first)
    await until(() => printed(/Charging 11/g).length > 0)
    const headers = { 'content-type': 'application/json', ...second }
    await t.rejects(
      fetch(`${b.url}/pay/cy`, { method: 'POST', headers, body: '{"cents":12}', signal: AbortSignal.timeout(100) })
    )
    t.match(
      [await busy, await post(a, '/pay/cy', { cents: 12 }, second)],
      [{ status: 201 }, { status: 201, body: { cents: 12 } }]
    )
    await until(() => printed(/Charging 12/g).length > 0)
    t.same(printed(/(?<=Charging )1\d/g).sort(), ['11', '12'])
  })

  t.test('a free plan runs into its burst, and a larger one does not', async (t) => {
    const search = async (account: string) => {
      const responses = []
      for (let i = 0; i < 15; i++) responses.push(await fetch(`${either(i).url}/search/${account}`))
      return responses
    }
    const [free, pro] = [await search('ada'), await search('acme')]
    t.same(free.slice(0, 5).map(({ status }) => status), Array(5).fill(200))
    t.match(await free.find(({ status }) => status === 429).json(), { message: /"burst"/ })
    t.same(tally(pro.map(({ status }) => status)), { 200: 15 })
    t.match(pro[14].headers.get('ratelimit'), /"burst";r=\d+.*"minute";r=585.*"month";r=99985/)
  })

  t.test('a streamed answer costs the tokens that were generated, even if it is broken off', async (t) => {
    const used = async (user: string) => Number((await get(b, `/chat/${user}/usage`)).body.used)
    t.match(await (await fetch(`${a.url}/chat/ada`, { method: 'POST' })).text(), /token30 $/)
    await until(async () => await used('ada') === 30)

    const reader = (await fetch(`${a.url}/chat/bob`, { method: 'POST' })).body.getReader()
    await reader.read()
    await reader.cancel()
    await until(async () => await used('bob') < 400)
    t.equal(await used('bob'), 30)
  })

  t.test('messages are all sent, five at a time', async (t) => {
    const began = Date.now()
    const answers = await Promise.all(Array.from({ length: 12 }, (_, index) => post(either(index), '/sms')))
    const times = answers.map(({ body }) => Number(body.sentAt) - began).sort((x, y) => x - y)
    t.same(times.filter((ms, index) => !(ms >= Math.floor(index / 5) * 1000)), [])
  })

  t.test('every delivery of a webhook is acknowledged, and its event is handled once', async (t) => {
    const deliver = (attempt: number) => post(either(attempt), '/webhook', { eventId: 'event-1', attempt })
    const answers = [...await Promise.all([0, 1, 2, 3].map(deliver)), await deliver(4)]
    t.strictSame(answers, Array(5).fill({ status: 200, body: { received: true } }))
    t.equal(printed(/Handling event event-1/g).length, 1)
  })

  t.test('a lock outlives its response, until its handle frees it', async (t) => {
    const { body: { locked, handle } } = await post(a, '/lock', { key: 'report' })
    t.equal(locked, true)
    t.strictSame((await post(b, '/lock', { key: 'report' })).body, { locked: false })
    t.strictSame((await post(b, '/unlock', { handle })).body, { unlocked: true })
    t.has(await post(b, '/lock', { key: 'report' }), { body: { locked: true } })
    t.strictSame((await post(a, '/unlock', { handle })).body, { unlocked: false }, 'an old handle frees nothing')
  })

  t.test('10 scans of one asset in a row give three 2000s', async (t) => {
    const codes = []
    for (let index = 0; index < 10; index++)
      codes.push((await post(either(index), `/scan/user-${index}/door`)).body.code)
    t.strictSame(codes, [2000, 2000, 2000, 5000, 5000, 5000, 5000, 5000, 5000, 5000])
  })

  t.test('scanners who find the asset busy use up none of its scans', async (t) => {
    const answers = await Promise.all([0, 1, 2, 3].map((index) => post(either(index), `/scan/user-${index}/gate`)))
    t.strictSame(tally(answers.map(({ body }) => body.code)), { 2000: 1, 5001: 3 })
    t.equal((await post(b, '/scan/ada/gate')).body.code, 2000)
  })

  t.test('500 buyers at once buy exactly 100 items', async (t) => {
    const answers = await Promise.all(Array.from({ length: 500 }, (_, index) => post(either(index), '/buy/sneakers')))
    t.strictSame(tally(answers.map(({ status }) => status)), { 200: 100, 410: 400 })
    t.equal(
      new Set(answers.filter(({ status }) => status === 200).map(({ body }) => body.left)).size,
      100,
      'each saw a stock of its own'
    )
  })

  t.test('SIGTERM ends the app cleanly, and each tick of the job has run exactly once', async (t) => {
    // A second signal to one process would end it at once.
    await Promise.all([...new Set([a, b])].map((app) => app.stop()))
    t.strictSame([a.child.exitCode, b.child.exitCode], [0, 0])

    const ticks = printed(/(?<=Ran the job for tick )\d+/g).map(Number).sort((x, y) => x - y)
    t.ok(ticks.length >= 10)
    t.strictSame(ticks, ticks.map((_, index) => Math.min(...ticks) + index))
  })
}

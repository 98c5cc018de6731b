// backends: all
import { eachBackend } from '../support/backends.js'
import { until } from '../support/until.js'
import { brief, code, turn } from './support.js'

const ada = turn('ada')
const titleQueue = { units: { A: ['p1'] }, maxHold: '1h', history: '1h' }
const first = async (statuses) => (await statuses[Symbol.asyncIterator]().next()).value

eachBackend((t, backend) => {
  t.test('no call with the fence of an earlier grant reaches a newer turn', async (t) => {
    const app = await backend.app(t, { titleQueue }, (app) => {
      const preHandler = app.titleQueue.guard({ turn: ({ params }) => ({ ...ada, fence: Number(params.fence) }) })
      app.get('/:fence', { preHandler }, () => 'in')
    })
    const queue = app.titleQueue
    const old = { ...ada, fence: await queue.run(ada, ({ fence }) => fence) }
    const { fence, expiresAt } = await queue.request(ada)
    t.same([await queue.kick(old), await queue.release(old)], ['none', 'none'])
    await t.rejects(queue.extend(old), code('NOT_HOLDER'))
    t.equal((await app.inject(`/${old.fence}`)).statusCode, 403)
    const seen = [await queue.check(old), await queue.check(old, { wait: '1m' })]
    for await (const status of queue.watch(old)) seen.push(status)
    t.same(seen.map(brief), ['released', 'released', 'released'])

    const current = { ...ada, fence }
    t.has([await queue.check(current), await first(queue.watch(current))], [{ expiresAt }, { expiresAt }])
    t.equal((await app.inject(`/${fence}`)).body, 'in')
    t.has(await queue.extend(current, 1000), { expiresAt: expiresAt + 1000 })
    t.equal(await queue.kick(current), 'released')
    t.equal(brief(await queue.check(current)), 'kicked')

    for (const each of [turn('bob'), ada]) await queue.request(each)
    t.same([await queue.kick(current), brief(await queue.check(ada))], ['none', '#1'])
  })

  t.test('a member that a method would ignore is refused by name, and nothing changes', async (t) => {
    const { titleQueue: queue } = await backend.app(t, { titleQueue })
    const { fence, expiresAt } = await queue.request(ada)
    const { signal } = new AbortController()
    const everywhere = { unit: 'p3', turnID: 'job', turn_id: 'job', Fence: fence }
    const joining = { units: ['p3'], fence, priority: 5, idleTimeout: false, hold: '1h', wait: '1s', signal }
    for (const [method, members] of Object.entries({
      request: joining,
      run: joining,
      check: { wait: '1s', signal },
      watch: { signal },
      extend: { by: '1m', expiresAt },
      release: { reason: 'done' },
      kick: { reason: 'abuse' }
    })) {
      for (const [name, value] of Object.entries({ ...everywhere, ...members })) {
        const call = async () => queue[method]({ ...ada, [name]: value }, ...method === 'run' ? [() => {}] : [])
        await t.rejects(call(), { ...code('INVALID_ID'), message: `"${name}"` }, `${name} in ${method}`)
      }
    }
    for (const method of ['release', 'kick']) {
      await t.rejects(queue[method](ada, { fence: 1 }), { ...code('INVALID_OPTION'), message: /\.\.\.turn, fence/ })
    }
    t.has(await queue.check(ada), { fence, expiresAt })
    t.equal((await queue.history()).length, 2)
  })

  t.test('whatever the queue has given can be spread into a turn, and so can the app\'s own members', async (t) => {
    const given = []
    const note = (value) => void given.push(value)
    const { titleQueue: queue } = await backend.app(t, { titleQueue: { ...titleQueue, prepare: note, cleanup: note } })
    await queue.run({ ...ada, data: { build: 1 } }, async (hold) => {
      await queue.request(turn('bob'), { priority: 3 })
      const [holder] = (await queue.list()).titles[0].holders
      given.push(hold, holder, await queue.check(ada), await queue.check(turn('bob')), ...await queue.line('A'))
      await queue.release(turn('bob'))
    })
    await until(() => given.some(({ reason }) => reason === 'released'))
    given.push(await queue.check(ada), ...await queue.history(), { channel: '#lab', unit: undefined })

    const { titleQueue: other } = await backend.app(t, { titleQueue })
    for (const spread of given.map((value) => ({ ...value, ...ada }))) {
      t.equal(await other.run(spread, ({ unit }) => unit), 'p1')
      const { fence } = await other.request(spread)
      t.has([await other.check(spread), await first(other.watch(spread))], [{ fence }, { fence }])
      t.has(await other.extend({ ...spread, fence }), { fence })
      t.equal(await other.kick(spread), spread.fence === undefined ? 'released' : 'none')
      await other.release({ ...spread, fence })
    }
    const job = { ...ada, priority: 2 }
    t.has(await other.request(job, { priority: job.priority }), { status: 'granted' })
    t.equal(await other.release(job), 'released')
  })

  t.test('a refusal names its user in the cause, and not to an HTTP caller', async (t) => {
    const owner = { userId: 'secret-owner', titleId: 'A', turnId: 'secret-job' }
    const errors = []
    const app = await backend.app(t, { titleQueue: { cooldown: '1h', maxPerUser: 1 } }, (app) => {
      const queue = app.titleQueue
      app.addHook('onError', async (_request, _reply, error) => void errors.push(error))
      app.get('/guard', { preHandler: queue.guard({ turn: () => owner }) }, () => 'in')
      app.get('/extend', () => queue.extend(owner))
      app.get('/run', () => queue.run(owner, () => 'ran'))
      app.get('/another', () => queue.request({ ...owner, titleId: 'B' }))
    })
    const responses = [await app.inject('/guard'), await app.inject('/extend')]
    await app.titleQueue.request(owner)
    responses.push(await app.inject('/run'), await app.inject('/another'))
    await app.titleQueue.release(owner)
    responses.push(await app.inject('/run'))
    const codes = ['NOT_HOLDER', 'NOT_HOLDER', 'TOO_MANY_TURNS', 'TOO_MANY_TURNS', 'COOLDOWN']
    t.has(responses.map((response) => response.json()), codes.map(code))
    for (const { body } of responses) t.notMatch(body, /secret/)
    t.match(errors, codes.map(() => ({ cause: { message: /"secret-owner" with turn "secret-job"/ } })))
  })
})

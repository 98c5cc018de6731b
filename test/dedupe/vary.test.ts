// backends: all
import tap from 'tap'
import { kept, site } from '../guards/support.js'
import { aborted } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { duplicatesWait, Gate, verdict } from './helpers.js'

/** What a response says to show that it is for one user, and the request header that names the user. */
const personal = [
  [{ vary: '*' }, 'x-user'],
  [{ vary: 'Accept, *' }, 'authorization'],
  [{ vary: 'Authorization' }, 'authorization'],
  [{ vary: 'Cookie' }, 'cookie'],
  [{ 'cache-control': 'max-age=5, Private' }, 'authorization']
] as const

for (const [said, header] of personal) {
  for (const method of ['GET', 'POST']) {
    for (const keep of [0, '1h']) {
      tap.test(`bob never gets ada's public ${method} with ${JSON.stringify(said)}, keep ${keep}`, async (t) => {
        const { app, call } = await site(t)
        const gate = new Gate()
        const handler = ({ headers }, reply) => gate.pass().then(() => reply.headers(said).send(headers[header]))
        app.route({ method, url: '/', preHandler: app.dedupe.share({ scope: 'public', keep }), handler })
        const as = (user: string) => call({ method, headers: { [header]: user } })
          .then((answer) => answer.statusCode === 200 ? answer.body : verdict(answer))
        const answers = [as('ada')]
        await gate.entered()
        answers.push(as('bob'), as('cy'))
        await duplicatesWait(app, app, 2)
        gate.open()
        const mayRun = method === 'GET' || keep === 0
        const own = (user: string) => mayRun ? user : '409 NOT_REPLAYABLE'
        t.same([...await Promise.all(answers), await as('bob')], ['ada', own('bob'), own('cy'), own('bob')])
        t.equal(await as('ada'), JSON.stringify(said).includes('*') ? own('ada') : 'ada')
        if (!mayRun) t.equal(gate.runs, 1)
      })
    }
  }

  tap.test(`a user's own POST with ${JSON.stringify(said)} is replayed after a new sign-in`, async (t) => {
    const { app, call } = await site(t)
    let runs = 0
    const preHandler = app.dedupe.idempotent({ scope: () => 'ada' })
    app.post('/', { preHandler }, (_request, reply) => reply.headers(said).send(++runs))
    for (const token of ['old', 'new']) t.equal((await call({ headers: { [header]: token } })).body, '1')
  })
}

tap.test('a Vary from before the guard counts too', async (t) => {
  const { app, call } = await site(t)
  app.addHook('onRequest', async (_request, reply) => void reply.header('vary', 'authorization'))
  app.post('/', { preHandler: app.dedupe.share(kept) }, ({ headers }) => headers.authorization)
  const as = (authorization: string) => call({ headers: { authorization } }).then(verdict)
  t.same([await as('ada'), await as('ada'), await as('bob')], ['200', '200', '409 NOT_REPLAYABLE'])
})

eachBackend((t, backend) => {
  for (const method of ['GET', 'POST'] as const) {
    t.test(`a settled answer is replayed to every ${method}, whatever its status and headers`, async (t) => {
      let runs = 0
      const app = await backend.app(t, {}, (app) => {
        const handler = async ({ dedupe }) => { throw ++runs && await aborted(dedupe.signal) }
        const guards = { share: app.dedupe.share, idempotent: app.dedupe.idempotent }
        for (const [name, guard] of Object.entries(guards)) {
          app.route({ method, url: `/${name}`, preHandler: guard({ ...kept, timeout: 20 }), handler })
        }
      })
      const responses = [
        ...[206, 304, 406, 412, 416].map((statusCode) => ({ statusCode })),
        { statusCode: 201, headers: { vary: '*' } },
        { statusCode: 202, headers: { 'content-encoding': 'custom' }, body: 'bytes' }
      ]
      for (const url of ['/share', '/idempotent']) {
        for (const response of responses) {
          const id = String(response.statusCode)
          const ask = (headers = {}) => app.inject({ method, url, headers: { 'idempotency-key': id, ...headers } })
          await ask()
          t.equal(await app.dedupe.resolve(id, { route: `${method} ${url}`, response }), true)
          t.same([verdict(await ask()), verdict(await ask({ range: 'bytes=0-1', 'if-match': '"a"' }))], [id, id])
        }
      }
      t.equal(runs, 2 * responses.length)
    })
  }
})

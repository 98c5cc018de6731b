import { once } from 'node:events'
import { get } from 'node:http'
import { connect as connectHttp2 } from 'node:http2'
import { connect } from 'node:net'
import { PassThrough, Readable } from 'node:stream'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import tap, { type Test } from 'tap'
import { ignore } from '../../core/common/promises.js'
import { Gate, until, verdict, waits } from '../dedupe/helpers.js'
import { guards, kept, lockIsFree, protocols, site } from './support.js'

const KIB = 1024
const quota = { key: () => 'key', limit: 2, window: '1h' }
const remaining = async (app: FastifyInstance) => (await app.quotas.peek('key', { limit: 2 })).remaining
const streamOf = (kib: number) => Readable.from(Array.from({ length: kib }, () => Buffer.alloc(KIB, 'x')))

/** `request.signal`, where Fastify has it. */
const left = ({ signal, raw }: FastifyRequest) =>
  signal ? once(signal, 'abort') : new Promise((resolve) => raw.on('close', resolve))

/** The ways in which work gives up once its client has left. */
const givingUp: Record<string, (request: FastifyRequest, reply: FastifyReply) => unknown> = {
  throws: (request) => left(request).then(() => Promise.reject(new Error('aborted'))),
  'answers 503': (request, reply) => left(request).then(() => reply.code(503).send()),
  'breaks its stream': (request) => {
    const source = new PassThrough()
    void left(request).then(() => source.destroy(new Error('aborted')))
    return source
  }
}

for (const protocol of protocols) {
  for (const [way, giveUp] of Object.entries(givingUp)) {
    for (const refundIf of [undefined, async (reply: FastifyReply) => reply.statusCode >= 500]) {
      const rule = refundIf === undefined ? 'the default rule' : 'a refundIf for 5xx'
      tap.test(`${protocol}: under ${rule}, a quota counts work that ${way} after a hang-up`, async (t) => {
        const { app, call, leaver } = await site(t, protocol)
        let runs = 0
        // The lock ends after the quota, and so tells when a refund would have been made.
        app.get('/', { preHandler: [guards.lock(app), app.quotas.guard({ ...quota, refundIf })] }, (request, reply) => {
          runs++
          return giveUp(request, reply)
        })
        for (let run = 1; run <= 2; run++) {
          const hangUp = await leaver({ method: 'GET' })
          await until(() => runs === run)
          await hangUp()
          await until(() => lockIsFree(app))
          t.equal(await remaining(app), 2 - run)
        }
        t.equal(verdict(await call({ method: 'GET' })), '429 QUOTA_EXCEEDED')
      })
    }

    for (const [mode, options] of Object.entries({
      'nothing kept': {}, rerun: { keep: '1h', rerun: true }, 'a manual commit': { keep: '1h', commit: 'manual' }
    } as const)) {
      tap.test(`${protocol}: with ${mode}, a duplicate takes over work that ${way} after a hang-up`, async (t) => {
        const { app, call, leaver } = await site(t, protocol)
        let runs = 0
        const preHandler = app.dedupe.share({ scope: 'public', ...options })
        app.get('/', { preHandler }, (request, reply) => ++runs === 1 ? giveUp(request, reply) : 'own')
        const hangUp = await leaver({ method: 'GET' })
        await until(() => runs === 1)
        const duplicate = call({ method: 'GET' })
        await waits(app, 1)
        await hangUp()
        t.match(await duplicate, { statusCode: 200, body: 'own' })
      })
    }

    tap.test(`${protocol}: kept work that ${way} after a hang-up does not run again`, async (t) => {
      const { app, call, leaver } = await site(t, protocol)
      let runs = 0
      app.get('/', { preHandler: app.dedupe.share(kept) }, (request, reply) =>
        ++runs === 1 ? giveUp(request, reply) : 'again'
      )
      const hangUp = await leaver({ method: 'GET' })
      await until(() => runs === 1)
      await hangUp()
      t.ok((await call({ method: 'GET' })).statusCode >= 400)
      t.equal(runs, 1)
    })
  }

  tap.test(`${protocol}: a retry pays for abandoned work that returned nothing before its commit`, async (t) => {
    const { app, call, leaver } = await site(t, protocol)
    let runs = 0
    const preHandler = app.dedupe.idempotent({ scope: 'public', commit: 'manual' })
    app.get('/', { preHandler }, async (request) => ++runs === 1 ? void await left(request) : 'paid')
    const hangUp = await leaver({ method: 'GET' })
    await until(() => runs === 1)
    await hangUp()
    t.equal((await call({ method: 'GET' })).body, 'paid')
  })

  tap.test(`${protocol}: a handler does not start once a hang-up has ended its guards`, async (t) => {
    const { app, leaver } = await site(t, protocol)
    const gate = new Gate()
    const sendHead = async (_request, reply) => {
      reply.raw.writeHead(200).write('head')
      await gate.pass()
    }
    app.post('/', { preHandler: [guards.lock(app), sendHead] }, async () => t.fail('the handler ran unguarded'))
    const hangUp = await leaver()
    await gate.entered()
    await hangUp()
    await until(() => lockIsFree(app))
    gate.open()
    await new Promise(setImmediate)
  })

  /** Asks, and reads nothing of the body. */
  async function stall (t: Test, origin: string): Promise<void> {
    const headers = { 'idempotency-key': 'id' }
    const session = protocol === 'HTTP/2' ? connectHttp2(origin).on('error', ignore) : undefined
    const request = session?.request({ ':path': '/', ...headers }) ?? get(origin, { headers, agent: false })
    t.teardown(() => void (session ?? request).destroy())
    await once(request.on('error', ignore), 'response')
  }

  // More than the sockets' buffers take.
  const size = protocol === 'HTTP/2' ? 512 : 32 * KIB

  tap.test(`${protocol}: a first caller that stops reading does not hold up its duplicates`, async (t) => {
    const { app, call, origin } = await site(t, protocol)
    const preHandler = app.dedupe.share({ ...kept, maxBytes: size * KIB, wait: '10s' })
    app.get('/', { preHandler }, async () => streamOf(size))
    await stall(t, await origin())
    const { statusCode, bytes } = await call({ method: 'GET' })
    t.same([statusCode, bytes.length], [200, size * KIB])
  })

  tap.test(`${protocol}: nor does it keep them waiting for an oversized stream, which it paces`, async (t) => {
    const { app, call, origin } = await site(t, protocol)
    const source = streamOf(size)
    app.get('/', { preHandler: app.dedupe.share({ ...kept, maxBytes: KIB, wait: '10s' }) }, async () => source)
    await stall(t, await origin())
    t.same([verdict(await call({ method: 'GET' })), source.readableEnded], ['409 NOT_REPLAYABLE', false])
  })
}

tap.test('a stream that is too large and then breaks may run again under rerun', async (t) => {
  const { app, call } = await site(t)
  const source = new PassThrough()
  source.write('too large')
  let runs = 0
  app.post('/', { preHandler: app.dedupe.share({ ...kept, rerun: true, maxBytes: 5 }) }, async () =>
    ++runs === 1 ? source : 'own'
  )
  const first = t.rejects(call())
  await until(() => runs === 1)
  t.equal(verdict(await call()), '409 NOT_REPLAYABLE')
  source.destroy(new Error('disk failed'))
  await first
  await until(async () => (await call()).body === 'own')
})

/** Sends `count` requests for `/` behind one that is never answered, and gives the function that cuts their socket. */
async function pipeline (t: Test, { app, origin }: Awaited<ReturnType<typeof site>>, count = 1): Promise<() => void> {
  app.get('/slow', () => new Promise(ignore))
  const socket = connect(Number(new URL(await origin()).port), '127.0.0.1').on('error', ignore)
  t.teardown(() => void socket.destroy())
  for (const path of ['/slow', ...Array(count).fill('/')])
    socket.write(`GET ${path} HTTP/1.1\r\nHost: x\r\nIdempotency-Key: id\r\n\r\n`)
  return () => socket.destroy()
}

tap.test('pipelined: a hang-up frees the lock of a queued stream, and destroys the stream', async (t) => {
  const made = await site(t)
  const source = streamOf(KIB)
  made.app.get('/', { preHandler: guards.lock(made.app) }, async () => source)
  const hangUp = await pipeline(t, made)
  await until(() => source.readableDidRead)
  t.notOk(await lockIsFree(made.app))
  hangUp()
  await until(() => lockIsFree(made.app))
  t.ok(source.destroyed)
})

tap.test('pipelined: a hang-up frees the lock of a queued reply that was hijacked', async (t) => {
  const made = await site(t)
  let runs = 0
  made.app.get(
    '/',
    { preHandler: guards.lock(made.app) },
    (_request, reply) => void reply.hijack().raw.write(String(++runs))
  )
  const hangUp = await pipeline(t, made)
  await until(() => runs === 1)
  t.notOk(await lockIsFree(made.app))
  hangUp()
  await until(() => lockIsFree(made.app))
})

tap.test('pipelined: a hang-up takes all queued requests out of a lock\'s line, and refunds them', async (t) => {
  const made = await site(t)
  const { app } = made
  const preHandler = [guards.quota(app), app.locks.guard({ key: () => 'key', wait: '1h' })]
  app.get('/', { preHandler }, async () => t.fail('the handler ran'))
  const onWarning = (warning: Error) => t.fail(warning.message)
  process.on('warning', onWarning)
  t.teardown(() => void process.off('warning', onWarning))
  await app.locks.acquire('key')
  const hangUp = await pipeline(t, made, 30)
  await waits(app, 30)
  hangUp()
  await waits(app, 0)
  await until(async () => (await app.quotas.peek('key', { limit: 1000 })).remaining === 1000)
  t.match(await app.locks.inspect('key'), { waiting: 0 })
})

tap.test('pipelined: duplicates get a stream that is stuck in the queue', async (t) => {
  const made = await site(t)
  const gate = new Gate()
  made.app.get('/', { preHandler: made.app.dedupe.share({ scope: 'public', wait: '10s' }) }, () =>
    gate.pass().then(() => streamOf(512))
  )
  await pipeline(t, made)
  await gate.entered()
  const duplicate = made.call({ method: 'GET' })
  await waits(made.app, 1)
  gate.open()
  t.same([(await duplicate).bytes.length, gate.runs], [512 * KIB, 1])
})

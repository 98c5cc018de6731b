// backends: all
import { deepStrictEqual, equal, ok } from 'node:assert/strict'
import { Readable } from 'node:stream'
import { gunzipSync, gzipSync } from 'node:zlib'
import fc from 'fast-check'
import type { FastifyReply } from 'fastify'
import { eachBackend } from '../support/backends.js'
import { listen } from '../support/listen.js'
import { seed } from '../support/seed.js'
import { sleep, until, verdict } from './helpers.js'
import { type Answer, ask, type Client, clients, serveHolds } from './property-client.js'

const TTL = 1500

const binary = (mark: string): Buffer => Buffer.concat([Buffer.from([0, 255, 10]), Buffer.from(mark)])
const errorBody = (statusCode: number, error: string, message: string, code?: string) =>
  JSON.stringify({ statusCode, code, error, message })

type Headers = Client['headers']

interface Kind {
  /** `mark` is unique to one run of a handler. */
  answer: (mark: string, reply: FastifyReply, headers: Headers) => unknown
  /** The status and the decoded body that this makes for a request with these headers. */
  gives: (mark: string, headers: Headers) => [number, string | Buffer]
}

const kinds = {
  json: { answer: (mark) => ({ mark }), gives: (mark) => [200, JSON.stringify({ mark })] },
  text: { answer: (mark) => `é\n${mark}`, gives: (mark) => [200, `é\n${mark}`] },
  long: { answer: (mark) => mark.repeat(2000), gives: (mark) => [200, mark.repeat(2000)] },
  buffer: { answer: binary, gives: (mark) => [200, binary(mark)] },
  stream: {
    answer: (mark) => Readable.from([Buffer.from(mark), binary(mark)]),
    gives: (mark) => [200, Buffer.concat([Buffer.from(mark), binary(mark)])]
  },
  longStream: {
    answer: (mark) => Readable.from(Array(20).fill(mark.repeat(1000))),
    gives: (mark) => [200, mark.repeat(20_000)]
  },
  webStream: { answer: (mark) => new Blob([mark]).stream(), gives: (mark) => [200, mark] },
  response: { answer: (mark) => new Response(mark, { status: 201 }), gives: (mark) => [201, mark] },
  redirect: { answer: (mark, reply) => reply.redirect(`/${mark}`, 303), gives: () => [303, ''] },
  empty: { answer: (_mark, reply) => reply.code(204).send(), gives: () => [204, ''] },
  declined: { answer: (mark, reply) => reply.code(402).send(mark), gives: (mark) => [402, mark] },
  unavailable: { answer: (mark, reply) => reply.code(502).send(mark), gives: (mark) => [502, mark] },
  thrown: {
    answer: (mark) => { throw new Error(mark) },
    gives: (mark) => [500, errorBody(500, 'Internal Server Error', mark)]
  },
  lockBusy: {
    answer: (_mark, { server }) => server.locks.run('busy', () => 'free', { wait: 0 }),
    gives: () => [409, errorBody(409, 'Conflict', 'The lock is busy', 'FST_COORD_LOCK_BUSY')]
  },
  notHolder: {
    answer: (_mark, { server }) => server.titleQueue.extend({ userId: 'ann', titleId: 'A' }),
    gives: () => [403, errorBody(403, 'Forbidden', 'The user does not hold title "A"', 'FST_COORD_NOT_HOLDER')]
  },
  conditional: {
    answer: (mark, reply, headers) => headers['if-none-match'] === '"current"' ? reply.code(304).send() : mark,
    gives: (mark, headers) => headers['if-none-match'] === '"current"' ? [304, ''] : [200, mark]
  },
  encoded: {
    answer: (mark, reply, headers) =>
      headers['accept-encoding'] === 'gzip' ? reply.header('content-encoding', 'gzip').send(gzipSync(mark)) : mark,
    gives: (mark) => [200, mark]
  },
  translated: {
    answer: (mark, reply, headers) =>
      reply.header('vary', 'accept-language').send(`${headers['accept-language']} ${mark}`),
    gives: (mark, headers) => [200, `${headers['accept-language']} ${mark}`]
  }
} satisfies Record<string, Kind>

const keep = 3_600_000
const guards = ['share', 'reject'].flatMap((mode) =>
  [{ keep: 0 }, { keep }, { keep, rerun: true }, { keep, commit: 'manual' }, { keep, commit: 'start' }].map(
    (options) => ({ mode, ...options })
  )
) as { mode: 'share' | 'reject', keep: number, rerun?: true, commit?: string }[]

const anyKind = fc.oneof(
  fc.constantFrom(...Object.keys(kinds) as (keyof typeof kinds)[]),
  fc.constantFrom('lockBusy', 'conditional', 'encoded', 'translated')
)

const plans = fc.record({
  guard: fc.nat(guards.length - 1),
  method: fc.constantFrom('GET', 'POST'),
  /** What the first run does, the second, and so on in a circle. */
  script: fc.array(fc.record({ kind: anyKind, commits: fc.boolean(), workMs: fc.nat(30) }), {
    minLength: 1,
    maxLength: 3
  }),
  clients: fc.array(clients, { minLength: 2, maxLength: 8 })
})

type Plan = typeof plans extends fc.Arbitrary<infer Value> ? Value : never
interface Run { mark: string, kind: keyof typeof kinds, headers: Headers, committed: boolean, overlapped: boolean }
interface Trial extends Plan { id: string, runs: Run[], active: number }

/** A failure, a retry that commits, and a replay. Some seeds draw no such plan. */
const retried: Plan = {
  guard: guards.findIndex(({ commit }) => commit === 'manual'),
  method: 'POST',
  script: [{ kind: 'thrown', commits: false, workMs: 0 }, { kind: 'json', commits: true, workMs: 0 }],
  clients: [0, 1, 0].map((instance, index) => (
    { instance, afterMs: 500 * index, hangUpMs: null, readAfterMs: 0, behindMs: null, headers: {} }
  ))
}

const statusOf = ({ kind, mark, headers }: Run): number => kinds[kind].gives(mark, headers)[0]

/** The documented table of what is kept, written out once more. */
function isKept ({ guard, method }: Trial, run: Run): boolean {
  const { keep, rerun, commit } = guards[guard]
  const status = statusOf(run)
  if (keep === 0) return false
  if (run.committed || !(rerun || commit === 'manual')) return true
  return status < 400 && !(status === 304 && method === 'GET')
}

function checkRuns (trial: Trial): void {
  const { runs, method, guard } = trial
  ok(runs.filter(({ committed }) => committed).length <= 1, 'the effect after commit() happened twice')
  const last = runs.findIndex((run) => isKept(trial, run))
  ok(
    runs.every(({ overlapped }, index) => !overlapped || (last !== -1 && index > last)),
    'the handler overlapped itself'
  )
  if (last === -1) return
  const { kind, committed } = runs[last]
  // Only a GET that nobody has committed is made again, for callers whose headers its response does not fit.
  const mayNotFit = kind === 'translated' || statusOf(runs[last]) === 304
  const mayRunAgain = method === 'GET' && mayNotFit && !committed && guards[guard].commit === undefined
  ok(last === runs.length - 1 || mayRunAgain, 'kept work ran again')
}

function checkAnswer (trial: Trial, { headers: asked }: Client, { statusCode, headers, bytes }: Answer): void {
  if (headers['x-run'] === undefined) {
    const refusal = verdict({ statusCode, body: String(bytes) })
    if (refusal === '409 DUPLICATE') return equal(guards[trial.guard].mode, 'reject')
    equal(refusal, '409 NOT_REPLAYABLE')
    const kept = trial.runs.find((run) => isKept(trial, run))
    ok(kept !== undefined, 'a caller was turned away although the ID was free')
    return ok(
      String(kinds[kept.kind].gives('', asked)) !== String(kinds[kept.kind].gives('', kept.headers)),
      'it would have fitted'
    )
  }
  const run = trial.runs.find(({ mark }) => mark === headers['x-run'])
  ok(run !== undefined, 'the answer is from a run for another ID')
  const gzipped = headers['content-encoding'] === 'gzip'
  ok(!gzipped || asked['accept-encoding'] === 'gzip', 'the caller cannot read this encoding')
  // A full response is also valid for a conditional request.
  const [status, body] = kinds[run.kind].gives(run.mark, statusCode === 304 ? asked : { ...asked, 'if-none-match': '' })
  deepStrictEqual([statusCode, gzipped ? gunzipSync(bytes) : bytes], [status, Buffer.from(body)])
}

eachBackend((t, backend) => {
  t.test(`any callers commit once, get answers that fit, and leave only outcomes (SEED=${seed})`, async (t) => {
    const trials = new Map<string, Trial>()

    async function work ({ dedupe, headers }, reply: FastifyReply): Promise<unknown> {
      const trial = trials.get(dedupe.id)
      const { kind, commits, workMs } = trial.script[trial.runs.length % trial.script.length]
      const mark = `${trial.id}-run-${trial.runs.length}`
      const run: Run = { mark, kind, headers, committed: false, overlapped: ++trial.active > 1 }
      trial.runs.push(run)
      if (commits && guards[trial.guard].keep > 0) {
        await dedupe.commit().then(() => { run.committed = true }, () => { run.kind = 'unavailable' })
      }
      await sleep(workMs)
      trial.active--
      return kinds[run.kind].answer(mark, reply.header('x-run', mark), headers)
    }

    const apps = await backend.apps(t, 2, { dedupe: { ttl: TTL } }, (app) => {
      serveHolds(app)
      guards.forEach(({ mode, ...options }, index) => {
        const preHandler = app.dedupe[mode]({ scope: 'public', ...options })
        app.route({ method: ['GET', 'POST'], url: `/${index}`, preHandler, handler: work })
      })
    })
    const urls = [await listen(apps[0]), await listen(apps[1])]
    const busy = await apps[0].locks.acquire('busy')
    let replays = 0

    async function play (plan: Plan): Promise<void> {
      const trial: Trial = { ...plan, id: `id-${trials.size}`, runs: [], active: 0 }
      trials.set(trial.id, trial)
      const originals: unknown[] = []
      await Promise.all(plan.clients.map(async (client) => {
        await sleep(client.afterMs)
        const answer = await ask(`${urls[client.instance]}/${plan.guard}`, plan.method, trial.id, client)
        if (answer === undefined) return
        checkAnswer(trial, client, answer)
        if ('idempotent-replayed' in answer.headers) replays++
        else if ('x-run' in answer.headers) originals.push(answer.headers['x-run'])
      }))
      equal(new Set(originals).size, originals.length, 'a replay was not marked as one')
    }

    await play(retried)
    await fc.assert(fc.asyncProperty(fc.array(plans, { minLength: 4, maxLength: 8 }), async (mix) => {
      await Promise.all(mix.map(play))
    }), { seed, numRuns: Number(process.env.RUNS ?? 30), endOnFailure: true, includeErrorInReport: true })
    t.ok(replays > 0, 'some duplicates were answered')

    // Work whose clients have all gone may still be running.
    await until(() => [...trials.values()].every(({ active }) => active === 0))
    await busy.release()
    await sleep(2 * TTL + 500)
    const kept = [...trials.values()].filter((trial) => trial.runs.some((run) => isKept(trial, run)))
    const left = (await backend.keys(apps[0])).map((key) => key.replace(/^[^}]*\}:/, ''))
    t.strictSame(
      left.sort(),
      kept.map(({ method, guard, id }) => `dedupe:["${method} /${guard}","public","${id}"]`).sort()
    )
    trials.forEach(checkRuns)
    t.ok(
      [...trials.values()].some(({ runs }) => runs.length > 1 && runs.at(-1).committed),
      'some work committed after a failed run'
    )
  })
})

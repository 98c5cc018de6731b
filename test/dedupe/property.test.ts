import { request as send } from 'node:http'
import { deepStrictEqual, equal, ok } from 'node:assert/strict'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import fc from 'fast-check'
import type { FastifyReply } from 'fastify'
import { eachBackend } from '../support/backends.js'
import { listen } from '../support/listen.js'
import { sleep, until, verdict } from './helpers.js'

const seed = Number(process.env.SEED ?? Math.floor(Math.random() * 2 ** 31))
const TTL = 1500

const binary = (mark: string): Buffer => Buffer.concat([Buffer.from([0, 255, 10]), Buffer.from(mark)])

/** How a handler answers, and the status and bytes that this makes. `mark` is unique to one run of a handler. */
const kinds = {
  json: { answer: (mark) => ({ mark }), status: 200, bytes: (mark) => JSON.stringify({ mark }) },
  text: { answer: (mark) => `é\n${mark}`, status: 200, bytes: (mark) => `é\n${mark}` },
  long: { answer: (mark) => mark.repeat(2000), status: 200, bytes: (mark) => mark.repeat(2000) },
  buffer: { answer: binary, status: 200, bytes: binary },
  stream: { answer: (mark) => Readable.from([Buffer.from(mark), binary(mark)]), status: 200, bytes: (mark) => Buffer.concat([Buffer.from(mark), binary(mark)]) },
  webStream: { answer: (mark) => new Blob([mark]).stream(), status: 200, bytes: (mark) => mark },
  response: { answer: (mark) => new Response(mark, { status: 201 }), status: 201, bytes: (mark) => mark },
  redirect: { answer: (mark, reply) => reply.redirect(`/${mark}`, 303), status: 303, bytes: () => '' },
  empty: { answer: (_mark, reply) => reply.code(204).send(), status: 204, bytes: () => '' },
  unavailable: { answer: (mark, reply) => reply.code(502).send(mark), status: 502, bytes: (mark) => mark },
  thrown: {
    answer: (mark) => { throw new Error(mark) },
    status: 500,
    bytes: (message) => JSON.stringify({ statusCode: 500, error: 'Internal Server Error', message })
  }
} satisfies Record<string, { answer: (mark: string, reply: FastifyReply) => unknown, status: number, bytes: (mark: string) => string | Buffer }>

const guards = ['share', 'reject'].flatMap((mode) => [
  { mode, keep: 0, rerun: false }, { mode, keep: 3_600_000, rerun: false }, { mode, keep: 3_600_000, rerun: true }
]) as { mode: 'share' | 'reject', keep: number, rerun: boolean }[]

const plans = fc.record({
  guard: fc.nat(guards.length - 1),
  kind: fc.constantFrom(...Object.keys(kinds) as (keyof typeof kinds)[]),
  workMs: fc.nat(30),
  clients: fc.array(fc.record({ instance: fc.nat(1), afterMs: fc.nat(40), hangUpMs: fc.option(fc.nat(30), { freq: 2 }) }), { minLength: 2, maxLength: 8 })
})

type Plan = typeof plans extends fc.Arbitrary<infer Value> ? Value : never
interface Trial extends Plan { id: string, runs: string[], active: number, overlapped: boolean }
interface Answer { statusCode: number, bytes: Buffer, mark: string | undefined, replayed: boolean }

/** Gives nothing if the client hung up before it had the whole answer. */
function ask (url: string, id: string, hangUpMs: number | null): Promise<Answer | undefined> {
  return new Promise((resolve, reject) => {
    const onError = hangUpMs === null ? reject : () => resolve(undefined)
    const signal = AbortSignal.timeout(hangUpMs ?? 10_000)
    send(url, { method: 'POST', agent: false, signal, headers: { 'idempotency-key': id } }, (response) => {
      const { statusCode = 0, headers } = response
      buffer(response).then((bytes) => resolve({ statusCode, bytes, mark: headers['x-run']?.toString(), replayed: 'idempotent-replayed' in headers }), onError)
    }).on('error', onError).end()
  })
}

function isKept ({ guard, kind }: Trial): boolean {
  const { keep, rerun } = guards[guard]!
  return keep > 0 && !(rerun && kinds[kind].status >= 500)
}

function checkRuns (trial: Trial): void {
  ok(!trial.overlapped, 'the handler overlapped itself')
  if (isKept(trial)) ok(trial.runs.length <= 1, 'kept work ran again')
}

function checkAnswers (trial: Trial, answers: Answer[]): void {
  const kind = kinds[trial.kind]
  for (const { statusCode, bytes, mark } of answers) {
    if (mark === undefined) {
      deepStrictEqual([guards[trial.guard]!.mode, verdict({ statusCode, body: String(bytes) })], ['reject', '409 DUPLICATE'])
    } else {
      ok(trial.runs.includes(mark), 'the answer is from a run for another ID')
      deepStrictEqual([statusCode, bytes], [kind.status, Buffer.from(kind.bytes(mark))])
    }
  }
  const originals = answers.filter(({ mark, replayed }) => mark !== undefined && !replayed).map(({ mark }) => mark)
  equal(new Set(originals).size, originals.length, 'a replay was not marked as one')
}

eachBackend((t, backend) => {
  t.test(`any mix of duplicates, hang-ups and failures runs alone, replays exactly and leaves only kept outcomes (SEED=${seed})`, async (t) => {
    const trials = new Map<string, Trial>()
    const apps = await backend.apps(t, 2, { dedupe: { ttl: TTL } }, (app) => {
      guards.forEach(({ mode, ...options }, index) => {
        app.post(`/${index}`, { preHandler: app.dedupe[mode]({ scope: 'public', ...options }) }, async (request, reply) => {
          const trial = trials.get(request.dedupe!.id)!
          const mark = `${trial.id}-run-${trial.runs.length}`
          trial.runs.push(mark)
          if (++trial.active > 1) trial.overlapped = true
          await sleep(trial.workMs)
          trial.active--
          return kinds[trial.kind].answer(mark, reply.header('x-run', mark))
        })
      })
    })
    const urls = [await listen(apps[0]), await listen(apps[1])]
    let replays = 0

    async function play (plan: Plan): Promise<void> {
      const trial: Trial = { ...plan, id: `id-${trials.size}`, runs: [], active: 0, overlapped: false }
      trials.set(trial.id, trial)
      const answers = await Promise.all(plan.clients.map(async ({ instance, afterMs, hangUpMs }) => {
        await sleep(afterMs)
        return ask(`${urls[instance]}/${plan.guard}`, trial.id, hangUpMs)
      }))
      replays += answers.filter((answer) => answer?.replayed).length
      checkRuns(trial)
      checkAnswers(trial, answers.filter((answer) => answer !== undefined))
    }

    await fc.assert(fc.asyncProperty(fc.array(plans, { minLength: 2, maxLength: 5 }), async (mix) => {
      await Promise.all(mix.map(play))
    }), { seed, numRuns: 30, endOnFailure: true, includeErrorInReport: true })
    t.ok(replays > 0, 'some duplicates were answered')

    // Work whose clients have all gone may still be running.
    await until(() => [...trials.values()].every(({ active }) => active === 0))
    if (backend.kind === 'redis') {
      await sleep(2 * TTL + 500)
      const kept = [...trials.values()].filter((trial) => isKept(trial) && trial.runs.length > 0)
      const left = (await backend.keys(apps[0])).map((key) => key.replace(/^[^}]*\}:/, ''))
      t.strictSame(left.sort(), kept.map(({ guard, id }) => `dedupe:["POST /${guard}","public","${id}"]`).sort())
    }
    trials.forEach(checkRuns)
  })
})

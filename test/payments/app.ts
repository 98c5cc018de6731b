// One process of a payments API that is shaped like Stripe's.
import { randomInt, randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import formbody from '@fastify/formbody'
import closeWithGrace from 'close-with-grace'
import Fastify, { type FastifyError, type FastifyRequest } from 'fastify'
import coordination from '../../index.js'
import { listen } from '../support/listen.js'
import { type Step, write } from './books.js'

/** Asks the process to send itself `signal` when a payment next comes to `step`. Others are then wherever they are. */
export interface Trap {
  step: Step
  signal: 'SIGKILL' | 'SIGTERM'
  customer?: string
}

interface Payment {
  Body: { amount: string, customer: string }
}

const { REDIS_URL, FOLDER, GUARD } = process.env
const commits = GUARD === 'idempotent'

let trap: Trap | undefined
process.on('message', (message: Trap) => {
  trap = message
  process.send('set')
})

const app = Fastify()
await app.register(formbody)
await app.register(coordination, { redis: REDIS_URL, locks: { ttl: '2s' }, dedupe: { ttl: '2s' } })

app.setErrorHandler<FastifyError>(({ code, message, statusCode = 500 }, _request, reply) => {
  // The client retries every other 409 and 5xx by its own rule, even one that is only replayed.
  if (code === 'FST_COORD_OUTCOME_UNKNOWN') reply.header('stripe-should-retry', 'false')
  return reply.code(statusCode).send({ error: { type: 'api_error', code, message } })
})

const scope = (request: FastifyRequest): string => request.headers.authorization
const guard = commits
  ? app.dedupe.idempotent({ scope, commit: 'manual' })
  : app.dedupe.share({ scope, keep: '24h', rerun: GUARD === 'rerun' })

app.post<Payment>('/v1/payment_intents', { preHandler: guard }, async (request) => {
  const { customer } = request.body
  const amount = Number(request.body.amount)
  const key = request.dedupe.id
  const run = `pi_${randomUUID()}`

  function reach (step: Step, code?: string): void {
    write(FOLDER, 'steps', { key, run, step, code })
    if (trap?.step !== step || (trap.customer ?? customer) !== customer) return
    process.kill(process.pid, trap.signal)
    trap = undefined
  }

  try {
    reach('began')
    await app.locks.run(`customer:${customer}`, async () => {
      reach('checking')
      await sleep(randomInt(10))
      if (randomInt(50) === 0) throw Object.assign(new Error('The risk check is down'), { code: 'RISK_CHECK' })
    })
    await sleep(randomInt(40))

    reach('committing')
    if (commits) await request.dedupe.commit()
    reach('committed')
    await sleep(randomInt(10))
    write(FOLDER, 'ledger', { key, run, amount })
    reach('charged')

    await app.locks.run(`printer:${randomInt(16)}`, () => sleep(randomInt(5)), { wait: 0 })
    reach('answered')
    return { id: run, object: 'payment_intent', amount, customer, status: 'succeeded' }
  } catch (error) {
    reach('failed', error.code)
    throw error
  }
})

closeWithGrace({ delay: 60_000, logger: false }, () => app.close())
console.log(await listen(app))

// One process of a wallet API, written as the payment recipe is. With CONTROL set it has no steps.
import fastifyPostgres from '@fastify/postgres'
import Fastify from 'fastify'
import { ignore } from '../../core/common/promises.js'
import coordination from '../../index.js'
import { listen } from '../support/listen.js'

/** Asks the process to send itself `signal` when a top-up next comes to `point`. Others are then wherever they are. */
export interface Trap {
  point: `${'before' | 'after'} ${'charge' | 'credit'} commits`
  signal: 'SIGKILL' | 'SIGSTOP'
}

const { REDIS_URL, DATABASE_URL, PROVIDER_URL, CONTROL } = process.env

let trap: Trap | undefined
process.on('message', (message: Trap) => {
  trap = message
  process.send('set')
})

async function reach (point: Trap['point']): Promise<void> {
  if (trap?.point !== point) return
  const { signal } = trap
  trap = undefined
  await new Promise((resolve) => process.send('sprung', resolve))
  process.kill(process.pid, signal)
}

const app = Fastify()
await app.register(fastifyPostgres, { connectionString: DATABASE_URL, idle_in_transaction_session_timeout: 1500 })
app.pg.pool.on('error', ignore).on('connect', (client) => client.on('error', ignore))
await app.register(coordination, { redis: REDIS_URL || false, postgres: {}, storeTimeout: '1s', dedupe: { ttl: 700 } })

const once = app.dedupe.idempotent({ scope: ({ body }) => body.userId, commit: 'manual' })

app.post('/top-up', { preHandler: once }, async ({ dedupe, body: { userId, cents } }, reply) => {
  async function step (name: 'charge' | 'credit', fn) {
    const value = await app.pg.transact(async (tx) => {
      const result = await (CONTROL ? fn(tx) : dedupe.step(tx, name, () => fn(tx)))
      await reach(`before ${name} commits`)
      return result
    })
    await reach(`after ${name} commits`)
    return value
  }

  const chargeId = await step('charge', async () => {
    const query = new URLSearchParams({ key: dedupe.key, order: dedupe.id })
    return (await fetch(`${PROVIDER_URL}/?${query}`, { method: 'POST' })).text()
  })
  const creditId = await step('credit', async (tx) => {
    await tx.query('UPDATE wallets SET cents = cents + $2 WHERE user_id = $1', [userId, cents])
    const { rows } = await tx.query('INSERT INTO credits (top_up) VALUES ($1) RETURNING id', [dedupe.id])
    return rows[0].id
  })
  reply.code(201)
  return { chargeId, creditId }
})

console.log(await listen(app))

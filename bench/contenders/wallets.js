// A top-up in PostgreSQL: under a guard with a step, or with an idempotency table of its own and no guard.

import { hash } from 'node:crypto'
import fastifyPostgres from '@fastify/postgres'
import Fastify from 'fastify'
import { importSuite } from './connections.js'

async function credit (tx, { userId, cents }) {
  const sql = 'UPDATE wallets SET cents = cents + $2 WHERE id = $1 RETURNING cents'
  const { rows } = await tx.query(sql, [userId, cents])
  return { balance: rows[0].cents }
}

async function withStep (app, { url, schema, keep }) {
  await app.register((await importSuite()).default, { redis: url, namespace: schema, postgres: { schema } })
  const preHandler = app.dedupe.idempotent({ scope: ({ body }) => body.userId, commit: 'manual', keep })
  app.post('/top-up', { preHandler }, ({ dedupe, body }) => {
    return app.pg.transact((tx) => dedupe.step(tx, 'credit', () => credit(tx, body)))
  })
}

/** The table is as small as the job allows. It has no expiry, and so no second index. */
function byHand (app) {
  app.post('/top-up', ({ headers, body }) => app.pg.transact(async (tx) => {
    const key = [body.userId, headers['idempotency-key']]
    const fingerprint = hash('sha256', JSON.stringify(body), 'base64url')
    const { rowCount } = await tx.query(
      'INSERT INTO requests VALUES ($1, $2, $3) ON CONFLICT DO NOTHING', [...key, fingerprint]
    )
    if (rowCount === 0) {
      const { rows: [kept] } = await tx.query('SELECT * FROM requests WHERE user_id = $1 AND key = $2', key)
      if (kept.fingerprint !== fingerprint) throw new Error('This key was used for another request')
      return kept.response
    }
    const response = await credit(tx, body)
    await tx.query('UPDATE requests SET response = $3 WHERE user_id = $1 AND key = $2', [...key, response])
    return response
  }))
}

export async function start (settings) {
  const app = Fastify()
  await app.register(fastifyPostgres, { connectionString: settings.database })
  await (settings.schema === undefined ? byHand(app) : withStep(app, settings))
  await app.listen({ host: '127.0.0.1', port: 0 })
  return { port: () => app.server.address().port }
}

// A wallet in PostgreSQL. Each top-up, transfer and purchase happens exactly once, however often its request is sent.
import type { FastifyInstance, FastifyRequest } from 'fastify'
import type { DedupeWork, RouteOf } from 'fastify-coordination'
import { chargeCard } from './card-provider.js'
import type { Database, Sql } from './database.js'
import { userOf } from './pretend-sign-in.js'
import { buyImage, read, topUp, transfer } from './wallet-schemas.js'

const PRICE_OF_AN_IMAGE = 25

export async function wallet (app: FastifyInstance, { db }: { db: Database }): Promise<void> {
  // A real app has a migration for this. The lock lets several instances start at once.
  await db.transact(async (tx) => {
    await tx.query('SELECT pg_advisory_xact_lock(1)')
    await tx.query('CREATE TABLE IF NOT EXISTS wallets (user_id text PRIMARY KEY, cents bigint NOT NULL)')
  })
  const preHandler = app.dedupe.idempotent({ scope: (request) => userOf(request).id, commit: 'manual' })

  app.get('/wallet/:userId', { schema: read }, async (request) => {
    return { balance: await balanceOf(db, userOf(request).id) }
  })

  app.post<RouteOf<typeof topUp>>('/wallet/:userId/top-up', { schema: topUp, preHandler }, async (request, reply) => {
    const { step, key } = workOf(request)
    const { cents } = request.body
    // The first step ties the key to this body, so that a charge whose answer is lost pays for no other request.
    await db.transact((tx) => step(tx, 'begin', () => undefined))
    // If this instance dies anywhere here, a retry goes on after the last step that has committed.
    const charge = await db.transact((tx) => step(tx, 'charge', () => chargeCard(cents, { idempotencyKey: key })))
    const balance = await db.transact((tx) => step(tx, 'credit', () => add(tx, userOf(request).id, charge.cents)))
    reply.code(201)
    return { chargeId: charge.id, balance }
  })

  app.post<RouteOf<typeof transfer>>('/wallet/:userId/transfer', { schema: transfer, preHandler }, async (request) => {
    const [from, { to, cents }] = [userOf(request).id, request.body]
    // Both wallets are locked in one call, so opposite transfers cannot deadlock.
    const balance = await app.locks.run([`wallet:${from}`, `wallet:${to}`], (leases) => db.transact(async (tx) => {
      await leases.protect(tx)
      return workOf(request).step(tx, 'transfer', async () => {
        await spend(tx, from, cents)
        await add(tx, to, cents)
        return balanceOf(tx, from)
      })
    }))
    return { balance }
  })

  // The price and the order commit together, so a customer pays for each image once, and only for one that was made.
  app.post('/wallet/:userId/images', { schema: buyImage, preHandler }, async (request) => {
    const { step, key } = workOf(request)
    return db.transact((tx) => step(tx, 'image', async () => {
      return { balance: await spend(tx, userOf(request).id, PRICE_OF_AN_IMAGE), image: `${key}.png` }
    }))
  })
}

function workOf ({ dedupe }: FastifyRequest): DedupeWork {
  if (dedupe === null) throw new Error('This route needs its guard')
  return dedupe
}

async function balanceOf (sql: Sql, userId: string): Promise<number> {
  const { rows } = await sql.query<{ cents: string }>('SELECT cents FROM wallets WHERE user_id = $1', [userId])
  return Number(rows[0]?.cents ?? 0)
}

async function add (tx: Sql, userId: string, cents: number): Promise<number> {
  const { rows } = await tx.query<{ cents: string }>(`INSERT INTO wallets VALUES ($1, $2)
    ON CONFLICT (user_id) DO UPDATE SET cents = wallets.cents + $2 RETURNING cents`, [userId, cents])
  return Number(rows[0]?.cents)
}

/** Throws a 402 if the wallet has too little. That undoes the step, so the same key works after a top-up. */
async function spend (tx: Sql, userId: string, cents: number): Promise<number> {
  const { rows: [row] } = await tx.query<{ cents: string }>(
    'UPDATE wallets SET cents = cents - $2 WHERE user_id = $1 AND cents >= $2 RETURNING cents', [userId, cents]
  )
  if (row === undefined) throw Object.assign(new Error('The wallet has too little for this'), { statusCode: 402 })
  return Number(row.cents)
}

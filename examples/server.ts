// Serves every scenario. Start it twice, with one REDIS_URL and two PORTs, and the two instances act as one.
import fastifyRedis from '@fastify/redis'
import closeWithGrace from 'close-with-grace'
import Fastify from 'fastify'
import coordination, { titleRoutes } from 'fastify-coordination'
import { openDatabase } from './database.js'
import { deviceLab } from './device-lab.js'
import { duplicates } from './duplicates.js'
import { flashSale } from './flash-sale.js'
import { gateway } from './gateway.js'
import { leader } from './leader.js'
import { manualLock } from './manual-lock.js'
import { onCall } from './on-call.js'
import { openapi } from './openapi.js'
import { pacing } from './pacing.js'
import { payment } from './payment.js'
import { plans } from './plans.js'
import { playground } from './playground.js'
import { pool } from './pool.js'
import { readersAndWriter } from './readers-writer.js'
import { scan } from './scan.js'
import { scheduledJob } from './scheduled-job.js'
import { thingsToTry } from './things-to-try.js'
import { titleBot } from './title-bot.js'
import { titleQueue } from './titles.js'
import { tokenBudget } from './token-budget.js'
import { wallet } from './wallet.js'
import { webhook } from './webhook.js'

const { HOST, PORT, REDIS_URL, DATABASE_URL, JOB_INTERVAL_MS, PREPARE, WEBHOOK_URL } = process.env

const app = Fastify({ logger: { level: 'warn' } })
closeWithGrace({ delay: 15_000, logger: app.log }, () => app.close())

if (PREPARE === 'remote' && !REDIS_URL) throw new Error('PREPARE=remote needs the REDIS_URL that the worker uses')

const db = await openDatabase(app, DATABASE_URL)
await app.register(coordination, {
  redis: REDIS_URL || false,
  postgres: { db },
  // With PREPARE=remote this process runs no task of the title queue, and leaves them all to worker.ts.
  titleQueue: PREPARE === 'remote' ? { ...titleQueue, prepare: 'remote' } : titleQueue
})
// The flash sale keeps its counters here, to show a fence that is checked without PostgreSQL.
if (REDIS_URL) await app.register(fastifyRedis, { url: REDIS_URL })

// The OpenAPI plugin sees only the routes that are added after it.
await app.register(openapi)
// Here you play every user, on your own machine. A public app writes `user: (request) => request.user.id` instead.
await app.register(titleRoutes, { user: 'trusted' })
await app.register(onCall)
await app.register(deviceLab)
await app.register(titleBot, WEBHOOK_URL ? { webhookUrl: WEBHOOK_URL } : {})
await app.register(playground)
await app.register(duplicates)
await app.register(wallet, { db })
await app.register(payment)
await app.register(webhook)
await app.register(manualLock)
await app.register(scan)
await app.register(plans)
await app.register(tokenBudget)
await app.register(pacing)
await app.register(gateway)
await app.register(flashSale)
await app.register(pool)
await app.register(readersAndWriter)
await app.register(leader)
await app.register(scheduledJob, { intervalMs: Number(JOB_INTERVAL_MS || 60_000) })

const url = await app.listen({ host: HOST || '127.0.0.1', port: Number(PORT || 3000) })
console.log(thingsToTry(url, app.coordination.kind))
if (REDIS_URL && !DATABASE_URL) {
  console.log('Each instance has its own wallet, in PGlite. Set DATABASE_URL to share one PostgreSQL between them.')
}

// Uses both entry points against a real Redis, however they were loaded, and prints what it saw.
module.exports = async function scenario (Fastify, coordination, { titleRoutes, errorCodes }, { createTitleClient }) {
  const app = Fastify({ forceCloseConnections: true })
  await app.register(coordination, { redis: process.env.REDIS_URL, namespace: `project-${process.pid}` })
  await app.register(titleRoutes, { user: 'trusted' })
  app.post('/pay', { preHandler: app.dedupe.share({ scope: 'public', keep: '1m' }) }, async () => 'paid')
  const baseUrl = await app.listen({ host: '127.0.0.1', port: 0 })

  const pay = () => app.inject({ method: 'POST', url: '/pay', headers: { 'idempotency-key': 'once' } })
  await pay()
  const refusal = await app.locks.run('key', () => app.locks.acquire('key', { wait: 0 }).catch((error) => error))
  const hold = await createTitleClient({ baseUrl }).acquire({ userId: 'user', titleId: 'A' })
  console.log(JSON.stringify({
    kind: app.coordination.kind,
    busy: refusal instanceof errorCodes.FST_COORD_LOCK_BUSY,
    replayed: (await pay()).headers['idempotent-replayed'],
    remaining: (await app.quotas.take('key', { limit: 3, window: '1m' })).remaining,
    turn: (await app.titleQueue.check({ userId: 'user', titleId: 'A' })).status
  }))
  await hold.release()
  await app.close()
}

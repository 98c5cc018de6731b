// The console, and a few things that have gone wrong, so that each of its screens has something to show.
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'
import { adminRoutes } from 'fastify-coordination'
import { userOf } from './pretend-sign-in.js'

async function makeTrouble ({ locks, dedupe, quotas }: FastifyInstance): Promise<void> {
  // A job that never ends. Revoke its lease, and the next one gets the lock.
  for (const owner of ['export of Monday', 'export of Tuesday']) {
    locks.acquire('export', { owner, wait: Infinity }).catch(() => {})
  }

  // A refund that timed out, so nobody knows whether the money was sent.
  await dedupe.run('refund-1042', () => sleep(20), { keep: '1d', timeout: 1 }).catch(() => {})

  // A provider that gave up after it had charged the card. Retries get this error until someone resolves it.
  await dedupe.run('charge-2077', () => Promise.reject(new Error('The provider timed out')), { keep: '1d' })
    .catch(() => {})

  await quotas.block('login:203.0.113.7', { for: '1h' })
  await quotas.take('plan:demo', {
    limits: {
      requests: { algorithm: 'sliding', limit: 1000, window: '1d', cost: 340 },
      tokens: { algorithm: 'calendar', limit: 50_000, period: 'month', cost: 46_200 }
    }
  })
}

export async function onCall (app: FastifyInstance): Promise<void> {
  await app.register(adminRoutes, {
    prefix: '/admin',
    authorize: (request) => userOf(request).isOperator,
    operator: (request) => userOf(request).id
  })
  // A real app has one console, and gives each role its actions in `authorize`.
  await app.register(adminRoutes, {
    prefix: '/viewer',
    authorize: (request, action) => userOf(request).isOperator && action === 'read'
  })
  app.addHook('onReady', () => makeTrouble(app))
}

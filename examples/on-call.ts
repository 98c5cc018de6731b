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
    onAction (request, { action, target }) {
      console.log(`${userOf(request).id} did ${action}: ${JSON.stringify(target)}`)
    }
  })
  app.addHook('onReady', () => makeTrouble(app))
}

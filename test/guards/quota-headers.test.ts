import rateLimit from '@fastify/rate-limit'
import tap from 'tap'
import { type Answer, site } from './support.js'

const shown = ({ statusCode, headers }: Answer) =>
  `${statusCode} ${headers['x-ratelimit-remaining']} of ${headers['x-ratelimit-limit']}`

const minute = { key: () => 'minute', limit: 2, window: '1m' }
const day = { key: () => 'day', limit: 100, window: '1d' }

const stacks = {
  'the lower count': { limits: [minute, day], shows: ['200 1 of 2', '200 0 of 2', '429 0 of 2'] },
  'the fewest calls at their cost': {
    limits: [
      { ...minute, limit: 5 },
      { ...day, cost: 40 }
    ],
    shows: ['200 60 of 100', '200 20 of 100', '429 20 of 100']
  },
  'the later reset, of two that run out together': {
    limits: [minute, { ...day, cost: 50 }],
    shows: ['200 50 of 100', '200 0 of 100']
  },
  'the limit that refused': {
    limits: [
      { ...minute, limit: 1 },
      { ...day, cost: 101 }
    ],
    shows: ['429 100 of 100']
  },
  'a limit that counts, and not one that is free': { limits: [{ ...minute, cost: 0 }, day], shows: ['200 99 of 100'] }
}

for (const [name, { limits, shows }] of Object.entries(stacks)) {
  for (const order of [limits, limits.toReversed()]) {
    tap.test(`stacked guards show ${name}, with the ${order[0].key()} first`, async (t) => {
      const { app, call } = await site(t)
      app.post('/', { preHandler: order.map((limit) => app.quotas.guard(limit)) }, async () => 'ok')
      for (const expected of shows) t.equal(shown(await call()), expected)
    })
  }
}

for (const hook of ['onRequest', 'preHandler'] as const) {
  for (const [max, expected] of [[50, '200 1 of 2'], [1, '200 0 of 1']] as const) {
    tap.test(`beside @fastify/rate-limit of ${max} in ${hook}, the tighter of the two shows`, async (t) => {
      const { app, call } = await site(t)
      await app.register(rateLimit, { max, hook })
      app.post('/', { preHandler: app.quotas.guard(minute) }, async () => 'ok')
      t.equal(shown(await call()), expected)
    })
  }
}

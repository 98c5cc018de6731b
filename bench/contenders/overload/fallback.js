// Routes whose quota guards have a fallback, and even traffic for them.

import { setTimeout as sleep } from 'node:timers/promises'

const MONTH = { algorithm: 'calendar', period: 'month', limit: 1e9 }

/** Each rate allows 100 requests in 2 s. The allowance is for the whole run. */
const LIMITS = {
  fixed: { limit: 100, window: 2000 },
  sliding: { algorithm: 'sliding', limit: 100, window: 2000 },
  bucket: { algorithm: 'bucket', limit: 100, window: 2000 },
  allowance: { algorithm: 'calendar', period: 'year', limit: 2000 }
}

/** A request reserves 10 tokens of the month, and then costs 7. */
export function guardedRoutes (app) {
  for (const [name, limit] of Object.entries(LIMITS)) {
    const limits = { limit, month: { ...MONTH, cost: 10 } }
    const preHandler = app.quotas.guard({ key: () => name, limits, actualCost: () => ({ month: 7 }), fallback: true })
    app.get(`/${name}`, { preHandler }, async () => 'ok')
  }
  return app
}

export function fallback (app) {
  const answers = []

  async function request (name) {
    const [sentAt, start] = [Date.now(), performance.now()]
    const { statusCode } = await app.inject(`/${name}`)
    answers.push({ name, statusCode, sentAt, ms: performance.now() - start })
  }

  return {
    /** Sends `rate` requests a second to each route, whatever becomes of them, and gives their answers. */
    async sendRequests (rate, ms) {
      const [start, requests] = [performance.now(), []]
      for (let sent = 0, elapsed = 0; elapsed < ms; elapsed = performance.now() - start) {
        for (; sent < rate * elapsed / 1000; sent++) requests.push(...Object.keys(LIMITS).map(request))
        await sleep(5)
      }
      await Promise.all(requests)
      return answers
    },

    async tokensOfMonth () {
      const limits = { month: MONTH }
      const states = await Promise.all(Object.keys(LIMITS).map((key) => app.quotas.peek(key, { limits })))
      return states.reduce((sum, { used }) => sum + used, 0)
    },

    /** Takes once for each key from `from` up to `to`, and gives how many takes were allowed. */
    async takeKeys (from, to) {
      const options = { limits: { minute: { limit: 100, window: '1m' }, month: MONTH }, fallback: true }
      let allowed = 0
      for (let first = from; first < to; first += 500) {
        const uses = Array.from({ length: 500 }, (_, index) => app.quotas.take(`key ${first + index}`, options))
        allowed += (await Promise.all(uses)).filter((use) => use.allowed).length
        await sleep(0)
      }
      return allowed
    }
  }
}

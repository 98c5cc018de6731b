// Two instances with a console each, on a Redis of their own. The first reaches it through a faulty proxy.
import type { Page } from 'playwright-core'
import type { Test } from 'tap'
import { adminRoutes } from '../../index.js'
import { aborted, startRivals } from '../support/apps.js'
import { listen } from '../support/listen.js'

export const titleQueue = { units: { pixel: ['p1', 'p2'] }, history: '1h', hold: '1h', idleTimeout: false }

export async function startFleet (t: Test, options = {}) {
  /** The payments that have reached the provider. Each then times out, or fails if its key says so. */
  const charges: string[] = []
  const names = ['ann', 'bob']
  const fleet = await startRivals(t, { titleQueue, storeTimeout: 1000, ...options }, (app) => {
    const preHandler = app.dedupe.idempotent({ scope: ({ params }) => params.user, timeout: 200 })
    app.post('/pay/:user', { preHandler }, async ({ dedupe }) => {
      charges.push(dedupe.id)
      throw dedupe.id.startsWith('failed') ? new Error('No answer') : await aborted(dedupe.signal)
    })
    const name = names.shift()
    return app.register(adminRoutes, { prefix: '/admin', authorize: () => true, operator: () => name })
  })
  const { victim, rival } = fleet
  return {
    ...fleet,
    charges,
    pay: (key: string, user = 'ada') =>
      rival.inject({ method: 'POST', url: `/pay/${user}`, headers: { 'idempotency-key': key } }),
    /** Who has made each recorded change, oldest first. A change that is in doubt has a question mark. */
    recorded: async () => (await rival.inject('/admin/api/actions')).json().actions.reverse()
      .map(({ operator, unconfirmed }) => `${operator}${unconfirmed ? '?' : ''}`),
    open: async (page: Page, screen: string, app = victim) => page.goto(`${await listen(app)}/admin/${screen}`)
  }
}

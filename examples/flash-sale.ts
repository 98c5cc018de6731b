// 100 items of each SKU, and never a sale more, however many instances sell them.
import type { FastifyInstance } from 'fastify'
import { counters } from './counters.js'

const ITEMS = 100

export async function flashSale (app: FastifyInstance): Promise<void> {
  const sales = counters(app, 'sales')

  app.post<{ Params: { sku: string } }>('/buy/:sku', async ({ params: { sku } }, reply) => {
    // Reading and then writing is safe only under the lock. The fence covers a holder that stalls until it has lost it.
    const left = await app.locks.run(`stock:${sku}`, async ({ fence }) => {
      const sold = await sales.read(sku, fence)
      if (sold >= ITEMS) return null
      await sales.write(sku, fence, sold + 1)
      return ITEMS - sold - 1
    })

    if (left !== null) return { status: 'sold', left }
    reply.code(410)
    return { status: 'sold-out' }
  })
}

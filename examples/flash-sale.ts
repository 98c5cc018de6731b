// 100 items of each SKU, and never a sale more, however many instances sell them.
import type { FastifyInstance } from 'fastify'
import { memoryStock, redisStock } from './stock.js'

const ITEMS = 100

export async function flashSale (app: FastifyInstance): Promise<void> {
  const stock = app.hasDecorator('redis') ? redisStock(app.redis) : memoryStock()

  app.post<{ Params: { sku: string } }>('/buy/:sku', async ({ params: { sku } }, reply) => {
    // Reading and then writing is safe only under the lock. The fence covers a holder that stalls until it has lost it.
    const left = await app.locks.run(`stock:${sku}`, async ({ fence }) => {
      const sold = await stock.read(sku, fence)
      if (sold >= ITEMS) return null
      await stock.write(sku, fence, sold + 1)
      return ITEMS - sold - 1
    })

    if (left !== null) return { status: 'sold', left }
    reply.code(410)
    return { status: 'sold-out' }
  })
}

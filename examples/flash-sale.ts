// 100 items of each SKU, and never a sale more, however many instances sell them.
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import type { RouteOf } from 'fastify-coordination'
import { counters } from './counters.js'
import { answer, refusal, text } from './schemas.js'

const ITEMS = 100

const schema = {
  tags: ['flash sale'],
  summary: 'Buy one item',
  params: Type.Object({ sku: text('sneakers') }),
  response: {
    200: answer('The item is yours.', { status: Type.String(), left: Type.Integer() }, { status: 'sold', left: 99 }),
    410: refusal('All items have been sold.', { status: 'sold-out' })
  }
}

export async function flashSale (app: FastifyInstance): Promise<void> {
  const sales = counters(app, 'sales')

  app.post<RouteOf<typeof schema>>('/buy/:sku', { schema }, async ({ params: { sku } }, reply) => {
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

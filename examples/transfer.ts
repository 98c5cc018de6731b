// Moves money between two accounts. Both are locked in one call, so opposite transfers cannot deadlock.
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import type { RouteOf } from 'fastify-coordination'
import { counters, type Row } from './counters.js'

const OPENING_BALANCE = 100

const schema = { params: Type.Object({ from: Type.String(), to: Type.String(), amount: Type.Integer({ minimum: 1 }) }) }

export async function transfer (app: FastifyInstance): Promise<void> {
  const gains = counters(app, 'account')

  app.post<RouteOf<typeof schema>>('/transfer/:from/:to/:amount', { schema }, async (request, reply) => {
    const { from, to, amount } = request.params
    const balance = await app.locks.run([`account:${from}`, `account:${to}`], async ({ leases }) => {
      const rowOf = async (id: string): Promise<Required<Row>> => {
        const fence = leases.get(`account:${id}`)?.fence ?? 0
        return { id, fence, value: await gains.read(id, fence) }
      }
      const payer = await rowOf(from)
      const payee = to === from ? payer : await rowOf(to)
      if (OPENING_BALANCE + payer.value < amount) return null

      payer.value -= amount
      payee.value += amount
      // A lock only keeps others out. Both rows go in one write, so that a crash cannot come between them.
      await gains.write(payer, payee)
      return OPENING_BALANCE + payer.value
    })

    if (balance !== null) return { status: 'transferred', balance }
    reply.code(402)
    return { status: 'insufficient-funds' }
  })
}

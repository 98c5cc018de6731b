// Moves money between two accounts. Both are locked in one call, so opposite transfers cannot deadlock.
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import type { RouteOf } from 'fastify-coordination'
import { counters } from './counters.js'

const OPENING_BALANCE = 100

const schema = { params: Type.Object({ from: Type.String(), to: Type.String(), amount: Type.Integer({ minimum: 1 }) }) }

export async function transfer (app: FastifyInstance): Promise<void> {
  const gains = counters(app, 'account')

  app.post<RouteOf<typeof schema>>('/transfer/:from/:to/:amount', { schema }, async (request, reply) => {
    const { from, to, amount } = request.params
    const balance = await app.locks.run([`account:${from}`, `account:${to}`], async ({ leases }) => {
      const fenceOf = (account: string): number => leases.get(`account:${account}`)?.fence ?? 0
      const balanceOf = async (account: string): Promise<number> =>
        OPENING_BALANCE + (await gains.read(account, fenceOf(account)))
      const add = async (account: string, change: number): Promise<unknown> =>
        gains.write(account, fenceOf(account), await balanceOf(account) + change - OPENING_BALANCE)

      if (await balanceOf(from) < amount) return null
      // A lock only keeps others out. It takes a database transaction to make these two writes survive a crash as one.
      await add(from, -amount)
      await add(to, amount)
      return balanceOf(from)
    })

    if (balance !== null) return { status: 'transferred', balance }
    reply.code(402)
    return { status: 'insufficient-funds' }
  })
}

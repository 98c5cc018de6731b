// A streamed LLM endpoint. It reserves the most that an answer can cost, and then pays for what was generated.
import { PassThrough } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { Type } from '@sinclair/typebox'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { userOf } from './pretend-sign-in.js'
import { answer, text, userParams } from './schemas.js'

const MAX_TOKENS = 400
const budget = { algorithm: 'calendar', limit: 1000, period: 'day' } as const
const key = (request: FastifyRequest): string => `tokens:${userOf(request).id}`

const chat = {
  tags: ['token budget'],
  summary: 'Stream an answer, and pay for its tokens',
  params: userParams,
  produces: ['text/plain'],
  response: { 200: { ...text('token1 token2 token3 '), description: 'The answer, as it is generated.' } }
}

const usage = {
  tags: ['token budget'],
  summary: 'See what is left of today\'s tokens',
  params: userParams,
  response: {
    200: answer('The budget. `resetAt` is in epoch milliseconds.', {
      remaining: Type.Number(), used: Type.Number(), resetAt: Type.Union([Type.Number(), Type.Null()])
    }, { remaining: 970, used: 30, resetAt: 1767225600000 })
  }
}

/** This stands in for the model. Like most providers, it tells how many tokens it used only at the end. */
async function generate (onText: (text: string) => void): Promise<number> {
  const tokens = 30
  for (let token = 1; token <= tokens; token++) {
    await sleep(50)
    onText(`token${token} `)
  }
  return tokens
}

export async function tokenBudget (app: FastifyInstance): Promise<void> {
  const spent = new WeakMap<FastifyRequest, number>()

  // `actualCost` is asked once the handler has ended. If the cost is unknown then, `undefined` leaves the reservation
  // standing, unless the answer was a 5xx.
  const preHandler = app.quotas.guard({
    key, ...budget, cost: MAX_TOKENS, actualCost: (request) => spent.get(request)
  })

  // The handler awaits the model, so the whole answer is billed even if the client leaves half-way.
  app.post('/chat/:userId', { schema: chat, preHandler }, async (request, reply) => {
    const stream = new PassThrough()
    reply.type('text/plain').send(stream)
    try {
      spent.set(request, await generate((piece) => stream.write(piece)))
      stream.end()
    } catch (error) {
      stream.destroy(error as Error)
    }
    return reply
  })

  app.get('/chat/:userId/usage', { schema: usage }, (request) => app.quotas.peek(key(request), budget))
}

// Calls to a provider that allows five a second, from all instances together. The rest wait in arrival order.
import { Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import { answer, refusal } from './schemas.js'

// The provider counts a call when it arrives, so the window has room for calls that are slower than others.
const limit = { algorithm: 'sliding', limit: 5, window: 1100 } as const

const tooMany = { message: 'Too many messages are waiting. Try again later.' }
const schema = {
  tags: ['pacing'],
  summary: 'Send a message, as soon as the provider allows',
  response: {
    200: answer('When it was sent, in epoch milliseconds.', { sentAt: Type.Integer() }, { sentAt: 1767225600000 }),
    503: refusal('The message could not be sent within 30 s.', tooMany)
  }
}

export async function pacing (app: FastifyInstance): Promise<void> {
  /** It stands in for the provider's client. */
  const sendSms = async (): Promise<{ sentAt: number }> => ({ sentAt: Date.now() })

  app.post('/sms', { schema }, async (_request, reply) => {
    const { allowed } = await app.quotas.take('sms-provider', { ...limit, wait: '30s' })
    if (!allowed) return reply.code(503).send(tooMany)
    return sendSms()
  })
}

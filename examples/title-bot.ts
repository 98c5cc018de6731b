// A chat bot that hands out titles, and announces each turn to a webhook. No announcement is lost, even in a crash.
import { Type } from '@sinclair/typebox'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { type RouteOf, type TurnId, TurnStatusSchema } from 'fastify-coordination'
import { userOf } from './pretend-sign-in.js'
import { answer, refusal, text } from './schemas.js'

const common = { tags: ['bot'], params: Type.Object({ titleId: text('duke'), userId: text('ada') }) }
const granted = { status: 'granted', titleId: 'duke', fence: 1, expiresAt: 1767225720000, remainingMs: 120_000 }
const join = {
  ...common,
  summary: 'Join the line for a title',
  response: {
    200: { ...TurnStatusSchema, description: 'The status of the turn.', examples: [granted] },
    409: refusal('The user held this title less than a minute ago.', { statusCode: 409, code: 'FST_COORD_COOLDOWN' })
  }
}
const leave = {
  ...common,
  summary: 'Give a title back, or leave its line',
  response: { 200: answer('`released`, `cancelled` or `none`.', { status: Type.String() }, { status: 'released' }) }
}

type Route = RouteOf<typeof common>

function turnOf (request: FastifyRequest<Route>): TurnId {
  return { userId: userOf(request).id, titleId: request.params.titleId }
}

export async function titleBot (app: FastifyInstance, { webhookUrl }: { webhookUrl?: string }): Promise<void> {
  // Chat users never poll, so they must not be dropped as idle.
  const queue = app.createTitleQueue('bot', { idleTimeout: false, hold: '2m', cooldown: '1m', history: '1d' })

  queue.consume('announcements', async ({ id, type, userId, titleId }, { signal }) => {
    if (type !== 'granted') return
    const text = `${userId}, it is your turn for ${titleId}.`
    if (webhookUrl === undefined) return console.log(text)
    // An event can come twice, and its ID lets the receiver tell.
    const headers = { 'content-type': 'application/json', 'idempotency-key': id }
    const limit = AbortSignal.any([signal, AbortSignal.timeout(10_000)])
    const response = await fetch(webhookUrl, { method: 'POST', headers, body: JSON.stringify({ text }), signal: limit })
    // After a throw the same event comes again, and later ones wait for it.
    if (!response.ok) throw new Error(`The webhook answered ${response.status}`)
  })

  app.post<Route>('/bot/:titleId/:userId', { schema: join }, (request) => queue.request(turnOf(request)))
  app.delete<Route>('/bot/:titleId/:userId', { schema: leave }, async (request) => {
    return { status: await queue.release(turnOf(request)) }
  })
}

// A chat bot that hands out titles, and announces each turn to a webhook. No announcement is lost, even in a crash.
import type { FastifyInstance, FastifyRequest } from 'fastify'
import type { TurnId } from 'fastify-coordination'
import { userOf } from './pretend-sign-in.js'

interface Route {
  Params: { titleId: string }
}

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

  app.post<Route>('/bot/:titleId/:userId', (request) => queue.request(turnOf(request)))
  app.delete<Route>('/bot/:titleId/:userId', async (request) => ({ status: await queue.release(turnOf(request)) }))
}

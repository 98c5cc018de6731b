import assert from 'node:assert/strict'
import type { FastifyInstance, FastifyServerOptions } from 'fastify'
import type { Test } from 'tap'
import coordination, { titleAdminRoutes, titleRoutes, type TitleRoutesOptions } from '../../index.js'
import { bareSite, type protocols } from '../guards/support.js'
import { until } from '../support/until.js'
import { anyone } from './admin-support.js'

export const ada = { userId: 'ada', titleId: 'A' }
export const bob = { userId: 'bob', titleId: 'A' }

type Setup = (app: FastifyInstance) => unknown

export interface Surroundings {
  server?: FastifyServerOptions
  /** Runs before the suite is registered. */
  before?: Setup
  /** Runs after the suite is registered, and before its routes are. */
  after?: Setup
  routes?: Partial<TitleRoutesOptions>
}

/** An app in memory that serves the title routes, and the admin routes under `/admin`, over a socket. */
export async function routesSite (t: Test, protocol: typeof protocols[number], surroundings: Surroundings = {}) {
  const { server, before, after, routes } = surroundings
  const { app, call } = bareSite(t, protocol, server)
  await before?.(app)
  await app.register(coordination, { redis: false, titleQueue: { hold: '1h', maxHold: '9h' } })
  await after?.(app)
  await app.register(titleRoutes, { user: 'trusted', ...routes })
  await app.register(titleAdminRoutes, { prefix: '/admin', openapi: true, ...anyone })

  /** A GET, or a POST if there is a body. */
  async function ask (url: string, body?: unknown) {
    const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) }
    const answer = await call({ url, ...body === undefined ? { method: 'GET' } : post })
    return { statusCode: answer.statusCode, json: JSON.parse(answer.body) }
  }

  return { app, call, ask }
}

export type RoutesSite = Awaited<ReturnType<typeof routesSite>>

/** Uses every route of both plugins, with good and with bad input, and throws at the first wrong answer. */
export async function useEveryRoute ({ app, call, ask }: RoutesSite): Promise<void> {
  async function json (statusCode: number, url: string, body?: unknown) {
    const answer = await ask(url, body)
    assert.equal(answer.statusCode, statusCode, `${url}: ${JSON.stringify(answer.json)}`)
    return answer.json
  }

  const { turn: { fence, expiresAt } } = await json(202, '/request-title', ada)
  assert.equal((await json(202, '/request-title', { userId: 7, titleId: 'A' })).turn.currentHolder, 'ada')
  assert.equal((await json(202, '/request-title', { userId: '007', titleId: 'A' })).turn.position, 2)
  assert.equal((await json(200, '/check-access?userId=007&titleId=A&wait=1')).position, 2)
  assert.equal((await json(200, '/extend-title', { ...ada, fence, expiresAt })).expiresAt, expiresAt + 3_600_000)
  assert.equal((await json(400, '/abort-title', { ...ada, fence: 0 })).code, 'FST_ERR_VALIDATION')
  assert.equal((await json(400, '/request-title', { ...ada, data: 1 })).message, 'data is not accepted here')
  assert.equal((await json(403, '/extend-title', bob)).code, 'FST_COORD_NOT_HOLDER')

  assert.match((await call({ method: 'GET', url: '/admin' })).body, /^<!doctype html>/i)
  assert.equal((await json(200, '/admin/titles?limit=1&line=1')).titles[0].line.length, 1)
  assert.equal((await json(200, '/admin/titles/A?offset=1')).line[0].userId, '007')
  assert.equal((await json(200, '/admin/line?titleId=A&limit=1')).line.length, 1)
  assert.equal((await json(400, '/admin/titles?limit=0')).code, 'FST_ERR_VALIDATION')
  assert.match((await json(400, '/admin/pause', { device: 'A' })).message, /device/)
  assert.deepEqual(await json(200, '/admin/pause', {}), { paused: true })
  assert.deepEqual(await json(200, '/admin/resume', {}), { paused: false })
  assert.deepEqual(await json(200, '/admin/kick', { userId: 7, titleId: 'A' }), { status: 'cancelled' })
  assert.equal((await json(200, '/abort-title', { ...ada, fence: String(fence) })).status, 'released')

  const { body } = await call({ method: 'GET', url: '/title-events?userId=ada&titleId=A' })
  assert.deepEqual(eventsIn(body), [{ status: 'none', titleId: 'A', reason: 'released' }])

  let head = ''
  const stream = (await app.inject({ url: '/admin/events', payloadAsStream: true })).stream()
  stream.on('data', (chunk) => { head += chunk })
  assert.deepEqual(await until(() => eventsIn(head)[0]), { type: 'change' })
}

export function eventsIn (text: string): Record<string, unknown>[] {
  return Array.from(text.matchAll(/^data: (.*)\n\n/gm), ([, json = '']) => JSON.parse(json))
}

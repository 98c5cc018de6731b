// Compiled once as an ES module and once as CommonJS.
import { Type } from '@sinclair/typebox'
import Fastify from 'fastify'
import coordination, { type RouteOf, titleRoutes } from 'fastify-coordination'
import { createTitleClient } from 'fastify-coordination/client'

declare module 'fastify-coordination' {
  interface TitleData {
    region: string
  }
}

export async function main (): Promise<number> {
  const app = Fastify()
  await app.register(coordination, { redis: false, titleQueue: { prepare: (turn) => turn.data?.region.length } })
  await app.register(titleRoutes, { user: 'trusted' })
  const schema = { params: Type.Object({ sku: Type.String() }) }
  const preHandler = app.locks.guard<RouteOf<typeof schema>>({ key: (request) => request.params.sku })
  app.get('/:sku', { schema, preHandler }, async (request) => [request.leases.get('sku')?.fence, request.dedupe?.id])

  // @ts-expect-error The region is a string.
  await app.titleQueue.request({ userId: 'user', titleId: 'A', data: { region: 1 } })
  await using lease = await app.redlock.acquire('key')
  return lease.fence + (await createTitleClient({ baseUrl: '/' }).acquire({ userId: 'user', titleId: 'A' })).fence
}

// Compiled as an ES module and as CommonJS, in a project that has no Fastify.
import { createCoordination, createMemoryStore, errorCodes, type Lease } from 'fastify-coordination/core'

declare module 'fastify-coordination/core' {
  interface TitleData {
    region: string
  }
}

export async function main (): Promise<number> {
  await using suite = await createCoordination({
    store: createMemoryStore(),
    titleQueue: { prepare: (turn) => turn.data?.region.length }
  })
  // @ts-expect-error The region is a string.
  await suite.titleQueue.request({ userId: 'user', titleId: 'A', data: { region: 1 } })
  // @ts-expect-error Only a Fastify app has guards.
  suite.locks.guard({})
  return suite.locks.run('key', (lease: Lease) => lease.fence)
    .catch((error) => error instanceof errorCodes.FST_COORD_LOCK_BUSY ? 0 : -1)
}

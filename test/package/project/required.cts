/* eslint-disable @typescript-eslint/no-require-imports -- This file stands for a CommonJS user. */
// Compiled together with typed.ts, which augments TitleData.
import Fastify = require('fastify')
import coordination = require('fastify-coordination')

const options: coordination.CoordinationOptions = {
  redis: false,
  titleQueue: { prepare: (turn) => turn.data?.region.length }
}
Fastify().register(coordination, options).register(coordination.titleRoutes, { user: 'trusted' })
// @ts-expect-error A namespace is a string.
Fastify().register(coordination, { namespace: 1 })

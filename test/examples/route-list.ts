// Runs the example app, and sends its parent every route that the app has, whether /docs lists it or not.
import { subscribe } from 'node:diagnostics_channel'
import type { FastifyInstance } from 'fastify'

const routes: string[] = []

subscribe('fastify.initialization', ({ fastify }: { fastify: FastifyInstance }) => {
  fastify.addHook('onRoute', ({ method, url }) => {
    for (const one of [method].flat()) if (one !== 'HEAD') routes.push(`${one} ${url}`)
  })
})

await import('../../examples/server.js')
process.send?.(routes)

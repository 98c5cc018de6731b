/* eslint-disable @typescript-eslint/no-require-imports -- This file stands for a CommonJS user. */
// The routes and errors of one way of loading must know the queue and the locks of the other.
const Fastify = require('fastify')
const scenario = require('./scenario.cjs')

import('fastify-coordination').then((imported) => {
  return scenario(Fastify, imported.default, require('fastify-coordination'), require('fastify-coordination/client'))
})

/* eslint-disable @typescript-eslint/no-require-imports -- This file stands for a CommonJS user. */
require('./worker-scenario.cjs')(require('fastify-coordination/core'))

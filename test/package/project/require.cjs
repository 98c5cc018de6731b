/* eslint-disable @typescript-eslint/no-require-imports -- This file stands for a CommonJS user. */
const Fastify = require('fastify')
const coordination = require('fastify-coordination')
const client = require('fastify-coordination/client')
const scenario = require('./scenario.cjs')

scenario(Fastify, coordination, coordination, client)

import Fastify from 'fastify'
import coordination, * as suite from 'fastify-coordination'
import * as client from 'fastify-coordination/client'
import scenario from './scenario.cjs'

scenario(Fastify, coordination, suite, client)

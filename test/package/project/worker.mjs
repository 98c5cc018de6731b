import * as core from 'fastify-coordination/core'
import scenario from './worker-scenario.cjs'

scenario(core)

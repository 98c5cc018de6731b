import stream from 'node:stream'
import fastifyPostgres from '@fastify/postgres'
import Fastify from 'fastify'
import ts from 'typescript'
import * as suite from '../../index.js'

const modules = {
  'node:stream': stream,
  '@fastify/postgres': fastifyPostgres,
  fastify: Fastify,
  'fastify-coordination': { ...suite, __esModule: true }
}

/** Runs a sample as a module that has `standIns` for globals, and gives what it exports. */
export async function runSample (code: string, standIns: object) {
  const { outputText } = ts.transpileModule(code, {
    compilerOptions: { module: 'commonjs', target: 'es2023', esModuleInterop: true }
  })
  const scope = { ...standIns, exports: {}, require: (name) => modules[name] }
  return new Function(...Object.keys(scope), `return (async () => { ${outputText}\nreturn exports })()`)(
    ...Object.values(scope)
  )
}

export async function authenticate (request) {
  request.user = { id: request.headers['x-user'] }
}

export const post = ({ app }, url, payload, headers) => app.inject({ method: 'POST', url, payload, headers })
export const statusesOf = (responses) => responses.map(({ statusCode }) => statusCode)
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

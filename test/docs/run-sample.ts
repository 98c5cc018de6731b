import stream from 'node:stream'
import Fastify from 'fastify'
import ts from 'typescript'
import * as suite from '../../index.js'

const modules = { 'node:stream': stream, fastify: Fastify, 'fastify-coordination': { ...suite, __esModule: true } }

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

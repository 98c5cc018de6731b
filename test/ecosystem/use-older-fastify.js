// With `--import`, makes every `import … from 'fastify'` load the package that FASTIFY_PACKAGE names.
import { register } from 'node:module'

const older = JSON.stringify(process.env.FASTIFY_PACKAGE)
const hooks = `export const resolve = (name, context, next) => next(name === 'fastify' ? ${older} : name, context)`
register(`data:text/javascript,${encodeURIComponent(hooks)}`)

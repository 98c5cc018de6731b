// With `--import`, makes every `import … from 'fastify'` load the oldest version in the peer range.
import { register } from 'node:module'

const hooks = `export const resolve = (name, context, next) => next(name === 'fastify' ? 'fastify-oldest' : name, context)`
register(`data:text/javascript,${encodeURIComponent(hooks)}`)

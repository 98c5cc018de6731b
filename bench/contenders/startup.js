// Prints how many milliseconds one way to start takes in this fresh process.
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'

const importBuilt = (entry) => import(pathToFileURL(join(process.env.SUITE_BUILD, entry)))

/** Each gives the work to time, once it has done what an app would do without the suite. */
const starts = {
  fastify: () => () => import('fastify'),
  core: () => () => importBuilt('core/index.js'),
  async suite (redis = false) {
    const { default: Fastify } = await import('fastify')
    const app = Fastify()
    return async () => app.register((await importBuilt('index.js')).default, { redis }).ready()
  }
}

const [name, url] = process.argv.slice(2)
const work = await starts[name](url)
const began = performance.now()
await work()
process.stdout.write(String(performance.now() - began), () => process.exit())

import { hash } from 'node:crypto'
import { once } from 'node:events'
import { Socket } from 'node:net'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Redis } from 'ioredis'

export async function connect ({ url, pipelining = false }) {
  const client = new Redis(url, { enableAutoPipelining: pipelining })
  await once(client, 'ready')
  return client
}

export function importSuite () {
  return import(pathToFileURL(join(process.env.SUITE_BUILD, 'index.js')))
}

/** Builds may store different formats, so each has a namespace of its own. It is as long as the default one. */
const namespaceOfBuild = () => hash('sha1', process.env.SUITE_BUILD).slice(0, 5)

/** An app with the built suite on its defaults. */
export async function suiteApp ({ url, namespace = namespaceOfBuild(), titleQueue = {} }) {
  const { default: Fastify } = await import('fastify')
  const { default: coordination } = await importSuite()
  const app = Fastify()
  await app.register(coordination, { redis: url, namespace, titleQueue })
  return app
}

/** Counts this process's writes to Redis below every library, so a pipeline or a batch is one round trip. */
export function countRoundTrips ({ url }) {
  const port = Number(new URL(url).port)
  const counter = { trips: 0 }
  for (const method of ['_write', '_writev']) {
    const write = Socket.prototype[method]
    Socket.prototype[method] = function (...args) {
      if (this.remotePort === port) counter.trips++
      return write.apply(this, args)
    }
  }
  return counter
}

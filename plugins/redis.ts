import type { FastifyInstance } from 'fastify'
import { InvalidOption } from '../core/common/errors.js'
import type { Connection } from '../core/store/redis/connection/connection.js'
import { isClient, type RedisSource } from '../core/store/redis/connection/source.js'

const CHOICES = 'Write `redis: \'redis://host:6379\'` or pass an ioredis client. If one process is all there is, write '
  + '`redis: false`.'

/** Chooses the store when the `redis` option has no value, such that nobody gets per-process locks by accident. */
export function defaultSource (app: FastifyInstance, options: object): RedisSource {
  if ('redis' in options) {
    throw new InvalidOption(`Option "redis" is undefined: is an environment variable unset? ${CHOICES}`)
  }

  if (app.hasDecorator('redis')) {
    const client: unknown = app.redis
    if (isClient(client)) return client
    throw new InvalidOption('app.redis is not an ioredis client, and the client of another library will not do. With '
      + `a namespace, choose one as \`redis: app.redis.<namespace>\`. ${CHOICES}`)
  }

  throw new InvalidOption('Option "redis" is missing, and memory is not assumed, since each process would then have '
    + `locks and quotas of its own. ${CHOICES} To use @fastify/redis, register it first.`)
}

/**
 * Registers the clients that the suite opened, each in a scope of its own, where @fastify/redis cannot write onto the
 * app's `redis`. The store ends them itself, since QUIT can hang.
 */
export async function registerClients (app: FastifyInstance, connections: readonly Connection[]): Promise<void> {
  for (const { client, owned } of connections) {
    if (!owned || client.status !== 'ready') continue
    await app.register(async function coordinationRedis (scope) {
      scope.decorate('redis', Object.create(null))
      await scope.register(import('@fastify/redis'), { client, namespace: 'coordination', closeClient: false })
    })
  }
}

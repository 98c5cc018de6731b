import type { Argument } from '../store/redis/batch.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { type Operation, rarely, Script } from '../store/redis/script.js'
import type { Answer, Holding, LockBackend } from './backend.js'
import lua from './lua.generated.js'

const script = new Script(lua.alone, rarely(lua.crowd, lua.admit, lua.line, lua.inspect))
const isGrant = (answer: Answer): boolean => typeof answer === 'string'

const acquire = script.operation<Answer>('acquire', { fenced: true, durable: isGrant })
const poll = script.operation<Answer>('poll', { fenced: true, durable: isGrant })
const renew = script.operation<boolean>('renew', { durable: Boolean })
const release = script.operation<boolean>('release', { fenced: true })
const find = script.operation<[string, number] | false>('find', { durable: Boolean })
const inspect = script.operation<[number, ...Holding[]]>('inspect', { readOnly: true })

/** Locks on Redis, under keys that start with `space`. */
export function redisLocks (redis: RedisEngine, space: string): LockBackend {
  function call<Reply> (operation: Operation<Reply>, key: string, args: Argument[]): Promise<Reply> {
    const tag = redis.keyspace.tagOf(key)
    return redis.call(operation, tag, [`${tag.prefix}${space}:${key}`], args)
  }

  return {
    acquire: (key, ticket, { permits, ttl }, maxWaiters) => call(acquire, key, [ticket, permits === 1 && String(ttl), maxWaiters]),
    poll: (key, ticket) => call(poll, key, [ticket]),
    renew: (key, ticket, ttl) => call(renew, key, [ticket, ttl]),
    release: (key, ticket, restored) => call(release, key, [ticket, restored]),
    find: (key, ticket) => call(find, key, [ticket]),
    inspect: (key) => call(inspect, key, [])
  }
}

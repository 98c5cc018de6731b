import type { Argument } from '../store/redis/batch.js'
import type { RedisEngine } from '../store/redis/engine.js'
import { type Operation, Script } from '../store/redis/script.js'
import type { Voter } from './backend.js'
import lua from './lua.generated.js'

const script = new Script(lua.votes)

const propose = script.operation<string | false>('propose', { fenced: true })
const confirm = script.operation<boolean>('confirm', { fenced: true })
const renew = script.operation<boolean>('renew')
const release = script.operation<boolean>('release')

/** The server that has place `index` in the app's list. */
export function redisVoter (redis: RedisEngine, index: number): Voter {
  function call<Reply> (operation: Operation<Reply>, key: string, ticket: string, ...args: Argument[]): Promise<Reply> {
    const tag = redis.keyspace.tagOf(key)
    return redis.call(operation, tag, [`${tag.prefix}redlock:${key}`], [`${index}:${ticket}`, ...args])
  }

  return {
    propose: (key, ticket, ttl) => call(propose, key, ticket, ttl),
    confirm: (key, ticket, ttl, fence) => call(confirm, key, ticket, ttl, fence),
    renew: (key, ticket, ttl) => call(renew, key, ticket, ttl),
    release: (key, ticket) => call(release, key, ticket)
  }
}

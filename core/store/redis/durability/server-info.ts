import type { Redis } from 'ioredis'
import { classify, withoutSecrets } from '../errors.js'

/** What a server says of itself. A server that refuses to tell is taken to have no replica, and to evict nothing. */
export interface ServerInfo {
  /** This ID is the same under any of the server's names, and changes with a restart. */
  runId: string | undefined
  version: string | undefined
  /** The `maxmemory-policy`, if the server can evict keys under it. */
  evictionPolicy: string | undefined
  evictedKeys: number
  /** The replicas that have finished their first copy, and so can confirm a write. */
  replicas: number
  /** Why the server does not tell, if it refuses to. */
  refusal: string | undefined
}

/** Asks with INFO, since managed services refuse CONFIG. It rejects if the server may answer another time. */
export function readServerInfo (server: Redis): Promise<ServerInfo> {
  return server.info().then((report) => parse(report), (error: unknown) => {
    const failure = classify(error)
    if (failure === 'interrupted' || failure === 'temporary') throw error
    return parse('', withoutSecrets(error).message.trim())
  })
}

function parse (report: string, refusal?: string): ServerInfo {
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(report)?.[1]
  const policy = field('maxmemory_policy')
  return {
    runId: field('run_id'),
    version: field('redis_version'),
    // A service that hides its `maxmemory` still has one.
    evictionPolicy: policy === 'noeviction' || field('maxmemory') === '0' ? undefined : policy,
    evictedKeys: Number(field('evicted_keys') ?? 0),
    replicas: report.match(/^slave\d+:.*\bstate=online\b/gm)?.length ?? 0,
    refusal
  }
}

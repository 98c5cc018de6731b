import { once } from 'node:events'
import { type IncomingHttpHeaders, request as http1 } from 'node:http'
import { connect } from 'node:http2'
import type { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import Fastify, { type FastifyInstance, type FastifyServerOptions } from 'fastify'
import type { Test } from 'tap'
import coordination, { type CoordinationOptions, type Guard } from '../../index.js'
import { ignore } from '../../core/common/promises.js'
import { createGuard } from '../../plugins/guard/index.js'
import { storeOf } from '../../plugins/store.js'
import { listen } from '../support/listen.js'

export const protocols = ['HTTP/1', 'HTTP/2'] as const
export const kept = { scope: 'public', keep: '1h' } as const

export interface Call {
  url?: string
  method?: string
  id?: string
  headers?: Record<string, string | string[]>
  body?: string | Buffer
}
export interface Answer { statusCode: number, headers: IncomingHttpHeaders, bytes: Buffer, body: string }

/** An app without the suite, and a client that calls it over a socket. */
export function bareSite (t: Test, protocol: typeof protocols[number] = 'HTTP/1', options: FastifyServerOptions = {}) {
  const app = Fastify({ ...options, ...protocol === 'HTTP/2' && { http2: true } }) as FastifyInstance
  const closers: (() => void)[] = []
  t.teardown(() => {
    for (const close of closers) close()
    return app.close()
  })
  let listening: Promise<string> | undefined

  async function call (
    { url = '/', method = 'POST', id = 'id', headers: given, body }: Call = {},
    signal?: AbortSignal
  ): Promise<Answer> {
    const origin = await (listening ??= listen(app))
    const headers = { 'idempotency-key': id, ...given }
    const answer = async (statusCode: number, headers: IncomingHttpHeaders, stream: Readable) => {
      const bytes = await buffer(stream)
      return { statusCode, headers, bytes, body: String(bytes) }
    }
    if (protocol === 'HTTP/1') {
      const [response] = await once(
        http1(origin + url, { method, headers, agent: false, signal })
          .on('error', ignore)
          .end(body),
        'response'
      )
      return answer(response.statusCode, response.headers, response)
    }
    const session = connect(origin).on('error', ignore)
    closers.push(() => session.destroy())
    const stream = session
      .request({ ':path': url, ':method': method, ...headers }, { ...(signal && { signal }) })
      .on('error', ignore)
      .end(body)
    stream.on('close', () => session.close())
    const [head] = await once(stream, 'response')
    return answer(head[':status'], head, stream)
  }

  /** Starts a call, and gives the function that hangs up and resolves once the server has noticed. */
  async function leaver (given?: Call): Promise<() => Promise<unknown>> {
    const controller = new AbortController()
    call(given, controller.signal).catch(ignore)
    const [, response] = await once(app.server, 'request')
    return () => new Promise((resolve) => {
      (response.stream ?? response).on('close', resolve)
      controller.abort()
    })
  }

  return { app, call, leaver, origin: () => listening ??= listen(app) }
}

export async function site (t: Test, protocol?: typeof protocols[number], options: CoordinationOptions = {}) {
  const made = bareSite(t, protocol)
  await made.app.register(coordination, { redis: false, ...options })
  return made
}

export const places = ['before', 'after'] as const

/** An app with the suite, and with what `setup` adds either before or after it. */
export async function siteBeside (
  t: Test, place: typeof places[number], setup?: (app: FastifyInstance) => unknown, protocol?: typeof protocols[number]
) {
  const made = bareSite(t, protocol)
  if (place === 'before') await setup?.(made.app)
  await made.app.register(coordination, { redis: false })
  if (place === 'after') await setup?.(made.app)
  return made
}

export const lockIsFree = (app: FastifyInstance) => app.locks.run('key', () => true, { wait: 0 }).catch(() => false)

/** A guard that takes a while to end, as one on a distant store does, and then calls `onEnded`. */
export function slowToEnd (app: FastifyInstance, onEnded: () => unknown): Guard {
  return createGuard(storeOf(app, 'test').store.lifecycle, (_request, _reply, guarded) => {
    guarded.add({ onEnd: () => sleep(30).then(onEnded) })
  })
}

export const guards = {
  reject: (app) => app.dedupe.reject(),
  share: (app) => app.dedupe.share(kept),
  lock: (app) => app.locks.guard({ key: () => 'key' }),
  quota: (app) => app.quotas.guard({ key: () => 'key', limit: 1000, window: '1h' }),
  async title (app) {
    const turn = { userId: 'ann', titleId: 'film' }
    await app.titleQueue.request(turn)
    return app.titleQueue.guard({ turn: () => turn })
  }
} satisfies Record<string, (app: FastifyInstance) => Guard | Promise<Guard>>

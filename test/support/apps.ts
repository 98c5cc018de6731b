import Fastify, { type FastifyInstance } from 'fastify'
import type { Test } from 'tap'
import coordination from '../../index.js'
import type { Options, Setup } from './backends.js'
import { startProxy } from './proxy.js'
import { startRedis } from './redis.js'

/** A ready app that closes when `t` ends. */
export async function startApp (t: Test, options: Options, setup?: Setup): Promise<FastifyInstance> {
  const app = Fastify({ forceCloseConnections: true })
  t.teardown(() => app.close())
  await app.register(coordination, options)
  await setup?.(app)
  await app.ready()
  return app
}

/** A Redis of its own, a `victim` that reaches it through a faulty proxy, and a `rival` that reaches it directly. */
export async function startRivals (t: Test, options: Options = {}, setup?: Setup) {
  const server = await startRedis()
  const proxy = await startProxy(server)
  t.teardown(() => proxy.stop().then(server.stop))
  const victim = await startApp(t, { redis: proxy.url, ...options }, setup)
  const rival = await startApp(t, { redis: server.url, ...options }, setup)
  t.teardown(() => {
    server.thaw()
    proxy.restore()
  })
  return { server, proxy, victim, rival }
}

/** An app that is not ready yet, and the lines that it logs. */
export function loggingApp (t: Test) {
  const logs: { level: number, msg: string }[] = []
  const app = Fastify({ logger: { stream: { write: (line: string) => void logs.push(JSON.parse(line)) } } })
  t.teardown(() => app.close())
  return { app, logs }
}

/** A ready app, with what it has logged as warnings and as errors, and the problems that its health has now. */
export async function startWatchedApp (t: Test, options: Options) {
  const { app, logs } = loggingApp(t)
  await app.register(coordination, options).ready()
  const logged = (wanted: number) => () => logs.filter(({ level }) => level === wanted).map(({ msg }) => msg)
  const problems = async () => (await app.coordination.health()).problems
  return { app, warnings: logged(40), errors: logged(50), problems }
}

/** For `t.rejects` and `t.throws`. */
export function code (name: string): { code: string } {
  return { code: `FST_COORD_${name}` }
}

/** Resolves with the reason once `signal` has aborted. */
export function aborted (signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => {
    // The suite's renewal timers do not keep a process alive.
    const keepAlive = setInterval(() => {}, 1000)
    const done = (): void => {
      clearInterval(keepAlive)
      resolve(signal.reason)
    }
    if (signal.aborted) done()
    else signal.addEventListener('abort', done)
  })
}

import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import tap, { type Test } from 'tap'
import { AppProcess, until } from '../support/processes.js'
import { startRedis } from '../support/redis.js'
import { get, post, startExample } from './support.js'

const timeout = 180_000
tap.setTimeout(timeout)

/** Fastify, every package around it, and this suite's own plugins. @fastify/error only makes error classes. */
const FASTIFY = /\/node_modules\/(fastify[^/]*|@fastify\/(?!error\/)[^/]+)\//
const OWN_PLUGINS = ['plugins', 'routes'].map((folder) => new URL(`../../${folder}/`, import.meta.url).href)
const isFastify = (url: string) => FASTIFY.test(url) || OWN_PLUGINS.some((folder) => url.startsWith(folder))

async function startWorker (t: Test, env: Record<string, string>): Promise<AppProcess> {
  const worker = new AppProcess(new URL('../../examples/worker.ts', import.meta.url), env)
  t.teardown(() => worker.kill())
  await until(() => worker.output.includes('is waiting for tasks') || !worker.running, 60_000)
  if (!worker.running) throw new Error(`The worker ended before it was ready:\n${worker.output}`)
  return worker
}

/** With this `env`, V8 lists every module that a process has run, by import or by require, when the process exits. */
function recordModules (t: Test) {
  const folder = mkdtempSync(join(tmpdir(), 'coordination-modules-'))
  t.teardown(() => rmSync(folder, { recursive: true, force: true }))
  const urls = (): string[] => readdirSync(folder).flatMap((name) =>
    JSON.parse(readFileSync(join(folder, name), 'utf8')).result.map(({ url }: { url: string }) => url)
  )
  return { env: { NODE_V8_COVERAGE: folder }, urls }
}

const tasksOf = ({ output }: AppProcess) => output.match(/^Applying .*$/gm) ?? []

tap.test('a worker runs the tasks of the example app in another process', { timeout }, async (t) => {
  const redis = await startRedis()
  t.teardown(redis.stop)
  // The lists of modules are compared with the paths of the sources.
  const env = { REDIS_URL: redis.url, TASK_MS: '1000', COMPILED: '' }
  const [appModules, workerModules] = [recordModules(t), recordModules(t)]
  const app = await startExample(t, { ...env, ...appModules.env, PREPARE: 'remote' })
  const request = (userId: string, titleId: string) => post(app, '/request-title', { userId, titleId })
  const check = async (userId: string, titleId: string, wait: string) =>
    (await get(app, `/check-access?${new URLSearchParams({ userId, titleId, wait })}`)).body

  await request('ada', 'A')
  t.has(await check('ada', 'A', '1500'), { status: 'waiting', preparing: false }, 'a turn waits while no worker runs')

  const worker = await startWorker(t, { ...env, ...workerModules.env })
  t.has(await check('ada', 'A', '20s'), { status: 'granted' }, 'a worker that starts later prepares that turn')

  await request('bob', 'B')
  await until(() => tasksOf(worker).length === 2)
  await worker.stop()
  t.strictSame([worker.child.exitCode, worker.child.signalCode], [0, null], 'the worker exits cleanly on SIGTERM')
  t.has(await check('bob', 'B', '0'), { status: 'granted' }, 'it first finishes the task that was running')

  await request('cy', 'C')
  t.has(await check('cy', 'C', '1500'), { status: 'waiting', preparing: false }, 'turns wait again once it has gone')
  t.strictSame(worker.output.trim().split('\n'), [
    `Worker ${worker.child.pid} is waiting for tasks`,
    'Applying title A for ada',
    'Applying title B for bob'
  ], 'the worker ran each task once, and reported no trouble')
  t.strictSame(tasksOf(app), [], 'the app ran no task')

  const loaded = workerModules.urls()
  for (const part of ['/core/index.ts', '/node_modules/ioredis/']) {
    t.ok(loaded.some((url) => url.includes(part)), `the worker's list of modules has ${part}`)
  }
  t.strictSame(loaded.filter(isFastify), [], 'the worker loads neither Fastify nor a Fastify plugin')

  const ofPostgres = (urls: string[]) => urls.filter((url) => url.includes('/core/postgres/'))
  t.strictSame(ofPostgres(loaded), [], 'without the option, it loads none of the code for PostgreSQL')

  await app.stop()
  t.ok(ofPostgres(appModules.urls()).length > 0, 'the same check finds that code in the app')
  const found = appModules.urls().filter(isFastify)
  for (const part of ['/fastify/fastify.js', '/fastify-plugin/', '/@fastify/redis/', '/plugins/store.ts']) {
    t.ok(found.some((url) => url.includes(part)), `the same check finds ${part} in the app`)
  }
})

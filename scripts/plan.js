// Decides which test file runs where. A file that is named nowhere here is part of `npm test`.
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join, relative, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'

export const root = join(import.meta.dirname, '..')

export const QUICK_BACKENDS = ['memory', 'redis']
export const OTHER_BACKENDS = ['cluster', 'endpoint', 'serverless', 'sentinel', 'restricted']

/** These measure time under load, so nothing else runs beside them. */
const ALONE = ['test/faults/short-run.test.ts', 'test/payments', 'test/wallet']

/** These are left to `npm run test:all`, as is every file that opens a browser. They start in this order. */
const SLOW = [
  'test/browser/changes.test.ts',
  'test/package/git-url.test.ts',
  'test/package/install.test.ts',
  'test/postgres/adapters.test.ts',
  'test/store/leftovers.test.ts',
  'test/store/memory-heap.test.ts',
  'test/store/clock-steps.test.ts',
  'test/store/replicas.test.ts',
  'test/store/replicas-auto.test.ts',
  'test/store/replicas-failover.test.ts',
  'test/store/sentinel.test.ts',
  'test/routes/neighbours.test.ts',
  // Floods of calls.
  'test/store/flow.test.ts',
  'test/title-queue/crowds.test.ts',
  'test/title-queue/overload.test.ts',
  'test/title-queue/scale.test.ts',
  'test/locks/crowds.test.ts',
  'test/dedupe/scale.test.ts',
  'test/dedupe/shares.test.ts',
  'test/quotas/fallback.test.ts',
  // Several processes that run in real time.
  'test/title-queue/faults.test.ts',
  'test/title-queue/timelines.test.ts',
  'test/examples/docs.test.ts',
  'test/examples/lock-family.test.ts',
  'test/examples/titles.test.ts',
  'test/examples/two-instances.test.ts',
  'test/examples/worker.test.ts',
  'test/types',
  ...ALONE
]

/** These are short files that take long, so they start first. */
const FIRST = ['test/examples/memory.test.ts', 'test/store/exit.test.ts']

/** These load TypeScript by its path as they run, so tsx runs them in place of their compiled form. */
const FROM_SOURCE = ['test/ecosystem/habits.test.ts']

/** Packages in devDependencies. The middle one has the first form of `handlerTimeout`. */
export const OLDER_FASTIFYS = ['fastify-oldest', 'fastify-middle']
const ON_OLDER_FASTIFYS = ['test/guards', 'test/routes', 'test/locks/guard.test.ts', 'test/dedupe/guard.test.ts']

const ON_NEWEST_NODE = [
  'test/guards',
  'test/locks/conformance.test.ts',
  'test/dedupe/run.test.ts',
  'test/routes/turns.test.ts',
  'test/ecosystem/habits.test.ts'
]

/** The test files in `paths`, which are files or folders. A path that does not exist is an error. */
export function testsIn (paths) {
  const files = paths.map((path) => resolve(root, path)).flatMap((path) => {
    if (!statSync(path).isDirectory()) return path
    const names = readdirSync(path, { recursive: true }).filter((name) => name.endsWith('.test.ts'))
    return names.sort().map((name) => join(path, name))
  })
  return [...new Set(files.map((file) => relative(root, file)))]
}

const sourceOf = (file) => readFileSync(join(root, file), 'utf8')
const opensBrowser = (file) => /^import .*\/support\/browser\.js'/m.test(sourceOf(file))
const needsPgBouncer = (file) => sourceOf(file).includes('startPgBouncer')
const needsFaketime = (file) => sourceOf(file).includes('provide(FAKETIME)')
/** A file says this in its first line. `eachBackend` refuses to run in one that does not. */
export const usesEachBackend = (file) => sourceOf(file).startsWith('// backends: all\n')

/** One process: a file, with its variables and Node's flags. `variant` tells it from the file's other runs. */
export function runOf (file, backends, { variant, env, flags = [], newestNode = false } = {}) {
  return {
    file,
    name: variant === undefined ? file : `${file} (${variant})`,
    env: { BACKENDS: backends.join(','), PLANNED_FOR: usesEachBackend(file) ? 'all' : 'none', ...env },
    flags,
    fromSource: FROM_SOURCE.includes(file) || !file.startsWith('test/'),
    newestNode,
    browser: opensBrowser(file),
    pgBouncer: needsPgBouncer(file),
    faketime: needsFaketime(file),
    alone: testsIn(ALONE).includes(file)
  }
}

/** Leaves out the file's tests that do not depend on the backend, since they have run already. */
function onOtherBackends (file) {
  const env = { TAP_GREP: `/^(${OTHER_BACKENDS.join('|')})$/` }
  return runOf(file, OTHER_BACKENDS, { variant: OTHER_BACKENDS.join(', '), env })
}

/** Fastify's version makes no difference to the store, so memory is enough. */
export function onOlderFastify (file, name) {
  const flags = ['--import', pathToFileURL(join(root, 'test/ecosystem/use-older-fastify.js')).href]
  return runOf(file, ['memory'], { variant: name, env: { FASTIFY_PACKAGE: name }, flags })
}

/**
 * The runs of `npm test` as `quick`, and those that `npm run test:all` adds as `rest`. With `paths`, only those files
 * run, and even a slow one is in `quick`. With `backends`, no other backend is added.
 */
export function plan (paths = [], backends) {
  const files = testsIn(paths.length > 0 ? paths : ['test'])
  const slow = paths.length > 0 ? [] : [...new Set([...testsIn(SLOW), ...files.filter(opensBrowser)])]
  const among = (list) => testsIn(list).filter((file) => files.includes(file))
  const firstRun = (file) => runOf(file, backends ?? QUICK_BACKENDS)
  // Long files tend to take long, and one that started last would leave the other cores idle.
  const weight = (file) => FIRST.includes(file) ? Number.MAX_SAFE_INTEGER : sourceOf(file).length
  const quick = files.filter((file) => !slow.includes(file)).sort((a, b) => weight(b) - weight(a))
  return {
    quick: quick.map(firstRun),
    rest: [
      ...slow.map(firstRun),
      ...backends === undefined ? files.filter(usesEachBackend).map(onOtherBackends) : [],
      ...OLDER_FASTIFYS.flatMap((name) => among(ON_OLDER_FASTIFYS).map((file) => onOlderFastify(file, name))),
      ...among(ON_NEWEST_NODE).map((file) => runOf(file, QUICK_BACKENDS, { variant: 'newest Node', newestNode: true }))
    ]
  }
}

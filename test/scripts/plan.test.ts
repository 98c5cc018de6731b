import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import tap from 'tap'
import { plan, root, usesEachBackend } from '../../scripts/plan.js'
import { eachBackend } from '../support/backends.js'
import { chosenTopologies, topologies } from '../support/topologies.js'

const sources = readdirSync(join(root, 'test'), { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => join('test', path))
const tests = sources.filter((path) => path.endsWith('.test.ts'))
const { quick, rest } = plan()
const all = [...quick, ...rest]

tap.test('every file runs once in full, and one that uses eachBackend runs once on every backend', async (t) => {
  t.strictSame(all.filter(({ name, file }) => name === file).map(({ file }) => file).sort(), tests.sort())
  for (const file of tests.filter(usesEachBackend)) {
    const runs = all.filter((run) => run.file === file && !run.newestNode && !run.env.FASTIFY_PACKAGE)
    t.strictSame(runs.flatMap(({ env }) => env.BACKENDS.split(',')).sort(), Object.keys(topologies).sort(), file)
  }
})

tap.test('eachBackend refuses to run in a file that does not say that it uses every backend', async (t) => {
  const [{ env }] = plan(['test/scripts/plan.test.ts']).quick
  t.intercept(process, 'env', { value: { ...process.env, ...env } })
  t.throws(() => eachBackend(() => {}), /backends: all/)
  t.throws(chosenTopologies, /backends: all/)
})

tap.test('npm test needs no browser, no other Node and no machine to itself', async (t) => {
  t.strictSame(quick.filter((run) => run.browser || run.newestNode || run.alone), [])
  t.strictSame([...new Set(quick.map(({ env }) => env.BACKENDS))], ['memory,redis'])
})

tap.test('a slow file runs when it is named, on the backends that are asked for', async (t) => {
  t.has(plan(['test/payments'], ['cluster']).quick, [
    { file: 'test/payments/stripe.test.ts', env: { BACKENDS: 'cluster' }, alone: true }
  ])
})

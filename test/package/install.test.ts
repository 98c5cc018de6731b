import { spawn } from 'node:child_process'
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { build } from 'esbuild'
import tap from 'tap'
import manifest from '../../package.json' with { type: 'json' }
import { serve } from '../client/support.js'
import { assertWorks, checkout, install, root, run, temporary, timeout, tool } from './support.js'

const TSC_FLAGS = ['--strict', '--noEmit', '--target', 'es2022', '--module', 'node16']
const WORKER_SAW = { kind: 'redis', busy: true, kept: 'first', remaining: 2, turn: 'granted', ofFastify: [] }

symlinkSync(join(root, 'node_modules'), join(checkout, 'node_modules'))
await run(checkout, 'npm', 'pack', '--pack-destination', temporary)
const tarball = join(temporary, `${manifest.name}-${manifest.version}.tgz`)
const nodeTypes = `@types/node@${manifest.devDependencies['@types/node']}`
const project = await install('from-tarball', tarball, nodeTypes)

tap.test('the tarball holds the code, the entry points\' types, the docs, the examples and the licence', async (t) => {
  const files = (await run(temporary, 'tar', '-tzf', tarball))
    .trim()
    .split('\n')
    .map((path) => path.replace('package/', ''))
  const entries = ['dist/client/index', 'dist/core/index', 'dist/index', 'dist/postgres/index'].flatMap((entry) =>
    ['cjs', 'd.cts', 'd.ts', 'js'].map((extension) => `${entry}.${extension}`)
  )
  const isModule = (path: string) =>
    /^dist\/(chunks|client)\/.*\.js$/.test(path) && !entries.includes(path)
  t.strictSame(files.filter((path) => !isModule(path)).sort(), [
    'CHANGELOG.md',
    'CONTRIBUTING.md',
    'LICENSE',
    'README.md',
    ...entries,
    'dist/title-data.d.cts',
    ...(await run(checkout, 'git', 'ls-files', 'docs', 'examples')).trim().split('\n'),
    'package.json'
  ])
})

tap.test('the types that users load declare no internal class', async (t) => {
  for (const file of ['index.d.ts', 'core/index.d.ts']) {
    t.notMatch(readFileSync(join(checkout, 'dist', file), 'utf8'), /declare (abstract )?class/, file)
  }
})

tap.test('from the tarball it works by import, by require and by both at once', { timeout }, (t) =>
  assertWorks(t, project, 'import.mjs', 'require.cjs', 'mixed.cjs'))

tap.test('the installed command runs a job on a unit', { timeout }, async (t) => {
  const { baseUrl } = await serve(t, { queue: { units: { pixel: ['p1'] } }, routes: { turnIds: true } })
  const args = ['run', '--url', baseUrl, '--title', 'pixel', '--', 'printenv', 'TITLE_UNIT']
  t.equal(await run(project, 'npx', '--no', 'fastify-coordination', ...args), 'p1\n')
})

tap.test('a job ends, and gives its unit back, when npx is told to stop', { timeout }, async (t) => {
  const { baseUrl, queue } = await serve(t, { queue: { history: '1h' }, routes: { turnIds: true } })
  const args = ['run', '--url', baseUrl, '--title', 'pixel', '--', 'sh', '-c', 'echo started; sleep 20; echo survived']
  const npx = spawn('npx', ['--no', 'fastify-coordination', ...args], { cwd: project })
  npx.stdout.once('data', () => npx.kill('SIGTERM'))
  t.equal(await text(npx.stdout), 'started\n')
  t.has(await queue.history(), [{ reason: 'released' }])
})

tap.test('it works in an esbuild bundle, away from every file of the package', { timeout }, async (t) => {
  // Fastify itself requires Node's modules, which an ES bundle can only do with this line.
  const js
    = 'import { createRequire as bundleRequire } from "node:module"; const require = bundleRequire(import.meta.url);'
  for (const [entry, format, file] of [
    ['import.mjs', 'esm', 'import.mjs'],
    ['import.mjs', 'cjs', 'import.cjs'],
    ['require.cjs', 'cjs', 'require.cjs']
  ] as const) {
    const outfile = join(temporary, 'bundles', file)
    await build({
      entryPoints: [join(project, entry)],
      outfile,
      format,
      bundle: true,
      platform: 'node',
      banner: format === 'esm' ? { js } : {}
    })
    await assertWorks(t, join(temporary, 'bundles'), file)
  }
})

cpSync(join(project, 'typed.ts'), join(project, 'typed.mts'))
cpSync(join(project, 'typed.ts'), join(project, 'typed.cts'))

for (const file of ['typed.mts', 'typed.cts']) {
  tap.test(`${file} compiles under strict with no skipLibCheck and no lib`, { timeout }, async (t) => {
    t.equal(await run(project, tool('tsc'), ...TSC_FLAGS, file), '')
  })
}

tap.test('a program can have both forms, and register what require gives', { timeout }, async (t) => {
  for (const files of [['typed.mts', 'required.cts'], ['required.cts', 'typed.mts']]) {
    t.equal(await run(project, tool('tsc'), ...TSC_FLAGS, ...files), '')
  }
})

tap.test('publint and attw find nothing', { timeout }, async (t) => {
  t.match(await run(temporary, tool('publint'), '--strict', tarball), /All good/)
  t.match(await run(temporary, tool('attw'), tarball), /No problems found/)
})

tap.test('the core has the same errors and memory stores as the main entry, however each is loaded', async (t) => {
  const seen = JSON.parse(await run(project, process.execPath, 'entries.cjs'))
  t.strictSame(seen, Array(4).fill({ otherClasses: [], busy: true }))
})

tap.test('the core, without Fastify installed', { timeout }, async (t) => {
  const bare = await install('without-fastify', tarball, nodeTypes, '--legacy-peer-deps')
  t.equal(existsSync(join(bare, 'node_modules', 'fastify')), false)
  // With Fastify's plugins gone as well, an import of any of them fails. @fastify/error is a library, not a plugin.
  const scoped = readdirSync(join(bare, 'node_modules', '@fastify')).filter((name) => name !== 'error')
  for (const name of ['fastify-plugin', ...scoped.map((name) => `@fastify/${name}`)]) {
    rmSync(join(bare, 'node_modules', name), { recursive: true })
  }

  await t.test('works by import and by require', async (t) => {
    for (const file of ['worker.mjs', 'worker.cjs']) {
      t.strictSame(JSON.parse(await run(bare, process.execPath, file)), WORKER_SAW, file)
    }
  })

  await t.test('has types that compile in both forms with no skipLibCheck', { timeout }, async (t) => {
    const files = ['typed-worker.mts', 'typed-worker.cts']
    for (const file of files) cpSync(join(bare, 'typed-worker.ts'), join(bare, file))
    t.equal(await run(bare, tool('tsc'), ...TSC_FLAGS, ...files), '')
  })
})

tap.test('the core does not load Fastify where it is installed', async (t) => {
  t.strictSame(JSON.parse(await run(project, process.execPath, 'worker.mjs')), WORKER_SAW)
})

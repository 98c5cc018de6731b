import { execFile } from 'node:child_process'
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { build } from 'esbuild'
import tap from 'tap'
import manifest from '../../package.json' with { type: 'json' }
import { startRedis } from '../support/redis.js'

const timeout = 600_000
const SEEN = { kind: 'redis', busy: true, replayed: 'true', remaining: 2, turn: 'granted' }

tap.setTimeout(timeout)
const root = join(import.meta.dirname, '..', '..')
const temporary = mkdtempSync(join(tmpdir(), 'coordination-package-'))
const checkout = join(temporary, 'checkout')
const redis = await startRedis()
tap.teardown(() => redis.stop().then(() => rmSync(temporary, { recursive: true })))

// Neither the test runner's loaders nor the repository of a git hook may reach a user's project.
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^(NODE_OPTIONS$|GIT_(DIR|INDEX_FILE|WORK_TREE)$)/.test(name)
)
const env = { ...Object.fromEntries(inherited), REDIS_URL: redis.url }
const tool = (name: string) => join(root, 'node_modules', '.bin', name)

async function run (cwd: string, program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`)
  })
  return stdout
}

async function install (name: string, ...packages: string[]) {
  const project = join(temporary, name)
  cpSync(join(import.meta.dirname, 'project'), project, { recursive: true })
  writeFileSync(join(project, 'package.json'), '{ "private": true }')
  await run(project, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages)
  return project
}

async function assertWorks (t, project: string, ...files: string[]) {
  for (const file of files) t.strictSame(JSON.parse(await run(project, process.execPath, file)), SEEN, file)
}

// Packing builds, so it happens in a copy and leaves dist/ alone.
for (const path of (await run(root, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')).split(
  '\0'
)) {
  if (path !== '' && existsSync(join(root, path))) cpSync(join(root, path), join(checkout, path))
}
await run(checkout, 'git', 'init')
await run(checkout, 'git', 'add', '.')
const settings = ['user.name=test', 'user.email=test@localhost', 'commit.gpgsign=false']
await run(checkout, 'git', ...settings.flatMap((setting) => ['-c', setting]), 'commit', '-m', 'Copy')
symlinkSync(join(root, 'node_modules'), join(checkout, 'node_modules'))
await run(checkout, 'npm', 'pack', '--pack-destination', temporary)
const tarball = join(temporary, `${manifest.name}-${manifest.version}.tgz`)
const project = await install('from-tarball', tarball, `@types/node@${manifest.devDependencies['@types/node']}`)

tap.test('the tarball holds the code, the entry points\' types, the docs, the examples and the licence', async (t) => {
  const files = (await run(temporary, 'tar', '-tzf', tarball))
    .trim()
    .split('\n')
    .map((path) => path.replace('package/', ''))
  const entries = ['dist/client/index', 'dist/index'].flatMap((entry) =>
    ['cjs', 'd.cts', 'd.ts', 'js'].map((extension) => `${entry}.${extension}`)
  )
  const isModule = (path: string) => /^dist\/(plugins|routes|client)\/.*\.js$/.test(path) && !entries.includes(path)
  t.strictSame(files.filter((path) => !isModule(path)).sort(), [
    'LICENSE',
    'README.md',
    ...entries,
    'dist/title-data.d.cts',
    ...(await run(checkout, 'git', 'ls-files', 'docs', 'examples')).trim().split('\n'),
    'package.json'
  ])
})

tap.test('the types that users load declare no internal class', async (t) => {
  t.notMatch(readFileSync(join(checkout, 'dist', 'index.d.ts'), 'utf8'), /declare (abstract )?class/)
})

tap.test('from the tarball it works by import, by require and by both at once', { timeout }, (t) =>
  assertWorks(t, project, 'import.mjs', 'require.cjs', 'mixed.cjs'))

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

for (const file of ['typed.mts', 'typed.cts']) {
  tap.test(`${file} compiles under strict with no skipLibCheck and no lib`, { timeout }, async (t) => {
    cpSync(join(project, 'typed.ts'), join(project, file))
    t.equal(
      await run(project, tool('tsc'), '--strict', '--noEmit', '--target', 'es2022', '--module', 'node16', file),
      ''
    )
  })
}

tap.test('a program can have both forms, and register what require gives', { timeout }, async (t) => {
  cpSync(join(project, 'typed.ts'), join(project, 'typed.mts'))
  for (const files of [['typed.mts', 'required.cts'], ['required.cts', 'typed.mts']]) {
    t.equal(
      await run(project, tool('tsc'), '--strict', '--noEmit', '--target', 'es2022', '--module', 'node16', ...files),
      ''
    )
  }
})

tap.test('publint and attw find nothing', { timeout }, async (t) => {
  t.match(await run(temporary, tool('publint'), '--strict', tarball), /All good/)
  t.match(await run(temporary, tool('attw'), tarball), /No problems found/)
})

tap.test('from a git URL it builds itself, and works by import and by require', { timeout }, async (t) => {
  await assertWorks(t, await install('from-git', `git+${pathToFileURL(checkout)}`), 'import.mjs', 'require.cjs')
})

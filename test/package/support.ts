// A copy of the repository to pack or install from, and users' projects beside it. Each test file has its own.
import { execFile } from 'node:child_process'
import { cpSync, existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import tap, { type Test } from 'tap'
import { startRedis } from '../support/redis.js'

export const timeout = 600_000
const SEEN = { kind: 'redis', busy: true, replayed: 'true', remaining: 2, turn: 'granted' }

tap.setTimeout(timeout)
export const root = join(import.meta.dirname, '..', '..')
export const temporary = mkdtempSync(join(tmpdir(), 'coordination-package-'))
export const checkout = join(temporary, 'checkout')
const redis = await startRedis()
tap.teardown(() => redis.stop().then(() => rmSync(temporary, { recursive: true })))

// The repository of a git hook must not reach a user's project.
const inherited = Object.entries(process.env).filter(([name]) => !/^GIT_(DIR|INDEX_FILE|WORK_TREE)$/.test(name))
const env = { ...Object.fromEntries(inherited), REDIS_URL: redis.url }
export const tool = (name: string) => join(root, 'node_modules', '.bin', name)

export async function run (cwd: string, program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`)
  })
  return stdout
}

export async function install (name: string, ...packages: string[]) {
  const project = join(temporary, name)
  cpSync(join(import.meta.dirname, 'project'), project, { recursive: true })
  writeFileSync(join(project, 'package.json'), '{ "private": true }')
  await run(project, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages)
  return project
}

export async function assertWorks (t: Test, project: string, ...files: string[]) {
  for (const file of files) t.strictSame(JSON.parse(await run(project, process.execPath, file)), SEEN, file)
}

// Packing builds, so it happens in a copy and leaves dist/ alone.
const paths = await run(root, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')
for (const path of paths.split('\0')) {
  if (path !== '' && existsSync(join(root, path))) cpSync(join(root, path), join(checkout, path))
}
await run(checkout, 'git', 'init')
await run(checkout, 'git', 'add', '.')
const settings = ['user.name=test', 'user.email=test@localhost', 'commit.gpgsign=false']
await run(checkout, 'git', ...settings.flatMap((setting) => ['-c', setting]), 'commit', '-m', 'Copy')

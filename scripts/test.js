// Runs the tests, or the files and folders that the arguments name, and ends with one line of totals.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { CHROMIUM, provide, REDIS } from './programs.js'
import { report } from './report.js'

const cwd = join(import.meta.dirname, '..')
const tap = join(cwd, 'node_modules', '.bin', 'tap')
const node = (...args) => spawnSync(process.execPath, args, { cwd, encoding: 'utf8' })

function fail (message) {
  console.error(message)
  process.exit(1)
}

try {
  for (const program of [REDIS, CHROMIUM]) process.env[program.variable] = provide(program)
} catch (error) {
  fail(error.message)
}

// Left to itself, tap would rebuild for the plugins in .taprc, but use the old ones' loaders for that first run.
if (node('-p', 'require("tap"), require("@tapjs/test").signature').stdout.includes('@tapjs/typescript')) {
  console.log('Building tap with the plugins in .taprc, once.')
  const build = node(tap, 'build')
  if (build.status !== 0) fail(build.stdout + build.stderr)
}

// Within a folder, tap looks only for the extensions of its own plugins.
const isFolder = (path) => statSync(resolve(cwd, path), { throwIfNoEntry: false })?.isDirectory()
const args = process.argv.slice(2).map((arg) => isFolder(arg) ? join(arg, '**', '*.test.ts') : arg)

const runner = spawn(process.execPath, [tap, '--reporter=tap', ...args], { cwd, stdio: ['ignore', 'pipe', 'inherit'] })
const [{ passed, failed, skipped }, [status]] = await Promise.all([report(runner.stdout), once(runner, 'close')])

// A runner that failed before it could blame a file has still failed.
const failures = status === 0 ? failed : Math.max(failed, 1)
console.log(`\n${passed} passed, ${failures} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`)
process.exitCode = failures === 0 && passed > 0 ? 0 : 1

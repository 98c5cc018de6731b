import { AsyncLocalStorage } from 'node:async_hooks'
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'

const ROOT = resolve(import.meta.dirname, '../..')

/** Another build of this suite, which takes the peers' place. */
export interface Baseline {
  name: string
  /** Its dist/ folder. */
  dist: string
}

/** The build that workers load, when they are started inside `run`. */
export const buildInUse = new AsyncLocalStorage<string>()

export const OWN_BUILD = join(ROOT, 'dist')

/** The commit of the latest release. */
export const RELEASE = '3f0dea3'

/** `name` is a checkout that has been built, or a commit, which is built once under .tools. */
export function baseline (name: string): Baseline {
  if (existsSync(join(name, 'dist'))) return { name, dist: resolve(name, 'dist') }
  const git = (...args: string[]): Buffer => execFileSync('git', args, { cwd: ROOT, maxBuffer: Infinity })
  const commit = git('rev-parse', '--verify', '--end-of-options', `${name}^{commit}`).toString().trim()
  const folder = join(ROOT, '.tools', 'baselines', commit)
  if (!existsSync(join(folder, 'dist', 'index.cjs'))) {
    console.log(`Building ${name}`)
    rmSync(folder, { recursive: true, force: true })
    mkdirSync(folder, { recursive: true })
    execFileSync('tar', ['-x'], { cwd: folder, input: git('archive', commit) })
    // Its build reads files of the dependencies by their path.
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'), 'junction')
    execFileSync(process.execPath, ['scripts/build.js'], { cwd: folder, stdio: 'inherit' })
  }
  return { name, dist: join(folder, 'dist') }
}

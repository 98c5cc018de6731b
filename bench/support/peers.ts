import { execSync } from 'node:child_process'
import { statSync } from 'node:fs'

const FOLDER = new URL('..', import.meta.url)
const changedAt = (file: string): number => statSync(new URL(file, FOLDER), { throwIfNoEntry: false })?.mtimeMs ?? 0

/** Installs the peers on first use, and again when their lock file changes. */
export function installPeers (): void {
  if (changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json')) return
  console.log('Installing the peers in bench/')
  execSync('npm ci --ignore-scripts --no-audit --no-fund', { cwd: FOLDER, stdio: 'inherit' })
}

export interface Settings {
  library: string
  pipelining?: boolean
  /** Milliseconds between a waiter's attempts. */
  retry?: number
}

export const OURS: Settings = { library: 'ours' }

export const withAndWithoutPipelining = (...libraries: string[]): Settings[] =>
  libraries.flatMap((library) => [{ library, pipelining: false }, { library, pipelining: true }])

export const nameOf = ({ library, pipelining, retry }: Settings): string =>
  [library, pipelining && 'auto-pipelined', retry && `${retry} ms retry`].filter(Boolean).join(', ')

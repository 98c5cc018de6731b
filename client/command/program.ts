import { accessSync, constants, statSync } from 'node:fs'
import { delimiter, resolve } from 'node:path'
import { describe } from '../../core/common/errors.js'
import { EXIT, Failure } from './statuses.js'

/** Windows tries the first endings by itself. A file with one of the others needs cmd.exe. */
const WINDOWS_PROGRAMS = ['.com', '.exe']
const WINDOWS_SCRIPTS = ['.cmd', '.bat']

function isMissing (path: string): boolean {
  try {
    statSync(path)
    return false
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ENOENT'
  }
}

function canRun (path: string): boolean {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}

/** Throws if the command could not be started, so that nobody waits in line to find that out. */
export function assertRunnable (file: string, env: NodeJS.ProcessEnv, onWindows = process.platform === 'win32'): void {
  const searched = [...onWindows ? ['.'] : [], ...(env.PATH ?? '/usr/bin:/bin').split(delimiter)]
  const paths = (onWindows ? /[\\/]/ : /\//).test(file) ? [file] : searched.map((folder) => resolve(folder, file))
  const endingIn = (endings: string[]): string[] => {
    const hasOne = endings.some((ending) => file.toLowerCase().endsWith(ending))
    return hasOne ? paths : paths.flatMap((path) => endings.map((ending) => path + ending))
  }
  if ((onWindows ? endingIn(WINDOWS_PROGRAMS) : paths).some(canRun)) return
  const name = describe(file)
  if (onWindows && endingIn(WINDOWS_SCRIPTS).some(canRun)) {
    throw new Failure(EXIT.cannotRun, `${name} is a script that needs a shell. Write: -- cmd /c ${file} [arguments]`)
  }
  if (paths.every(isMissing)) throw new Failure(EXIT.notFound, `the command ${name} was not found`)
  throw new Failure(EXIT.cannotRun, `the command ${name} is not a program that this user may run`)
}

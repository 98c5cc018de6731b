import { type ChildProcess, spawn } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { once } from 'node:events'

const WATCHDOG = 'read -r _ || { kill -KILL "$1"; [ -z "$2" ] || rm -rf "$2"; }'

/**
 * Ends `child`, and removes `folder`, if this process goes first. A shell waits for our end of a pipe to close, which
 * happens even on SIGKILL, when no exit handler runs.
 */
export function endWithThisProcess (child: ChildProcess, folder = ''): void {
  if (child.pid === undefined) return
  const watchdog = spawn('sh', ['-c', WATCHDOG, 'watchdog', String(child.pid), folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore']
  })
  watchdog.unref()
  // Dismissed as soon as the child is gone, since its process ID may then be given to another.
  child.once('exit', () => watchdog.kill('SIGKILL'))
}

/** Sends `signal` and waits for `child` to exit. A frozen child is woken to receive it. */
export async function end (child: ChildProcess, signal: NodeJS.Signals): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return
  const exited = once(child, 'exit')
  child.kill(signal)
  child.kill('SIGCONT')
  await exited
}

/** Starts a server on a random port from `lowest` to below `highest`, and tries others while they are taken. */
export async function onFreePort (
  lowest: number, highest: number, start: (port: number) => Promise<ChildProcess>
): Promise<{ child: ChildProcess, port: number }> {
  for (let triesLeft = 20; ; triesLeft--) {
    const port = randomInt(lowest, highest)
    try {
      return { child: await start(port), port }
    } catch (error) {
      if (triesLeft === 0 || !/already in use/i.test(String(error))) throw error
    }
  }
}

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'

/** How long a command has to end after it was asked to. */
const GRACE_MS = 10_000
/** How long the processes that the command has started have to end, after the command itself. */
const STRAGGLERS_MS = 1000

/**
 * This script reads a process group's ID, and kills that group if the pipe closes before a second line comes. That
 * happens when this process gets SIGKILL.
 */
const WATCHDOG = 'read -r group && { read -r _ || kill -s KILL -- "-$group"; }'

const hasGroups = process.platform !== 'win32'

export interface Command {
  /** Resolves with the command's exit code, or with the signal that ended it. Rejects if it could not be started. */
  ended: Promise<number | NodeJS.Signals>
  stop (signal: NodeJS.Signals): void
}

/** Runs a command in a process group of its own, so that stopping a script also stops what that has started. */
export function startCommand ([file, ...args]: [string, ...string[]], env: NodeJS.ProcessEnv): Command {
  const watchdog = hasGroups
    ? spawn('/bin/sh', ['-c', WATCHDOG], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] }).stdin
    : undefined
  const child = spawn(file, args, { env, stdio: 'inherit', detached: hasGroups })
  const { pid } = child
  // Until this line the command is unwatched. A shell could report the ID first, but drops variables such as `a.b`.
  if (pid !== undefined) watchdog?.on('error', () => {}).write(`${pid}\n`)
  let stopping: NodeJS.Timeout | undefined

  /** Sends a signal to the command's group, and gives whether any process was there to get it. */
  function send (signal: NodeJS.Signals | 0): boolean {
    try {
      return pid !== undefined && process.kill(hasGroups ? -pid : pid, signal)
    } catch {
      return false
    }
  }

  async function waitForEnd (): Promise<number | NodeJS.Signals> {
    const [code, signal] = await once(child, 'exit') as [number | null, NodeJS.Signals]
    if (stopping !== undefined) {
      clearTimeout(stopping)
      for (const end = performance.now() + STRAGGLERS_MS; send(0) && performance.now() < end;) await sleep(20)
      send('SIGKILL')
    }
    watchdog?.end('\n')
    return code ?? signal
  }

  return {
    ended: waitForEnd(),
    stop (signal) {
      stopping ??= setTimeout(() => send('SIGKILL'), GRACE_MS)
      send(signal)
    }
  }
}

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdir, readFile } from 'node:fs/promises'
import type { Writable } from 'node:stream'
import { sleep, startTimer } from '../time.js'

/** How often to look whether the processes that the command has started have ended. */
const LOOK_EVERY_MS = 50

/**
 * This script reads a process group's ID, and kills that group if the pipe closes before anything follows. That happens
 * when this process gets SIGKILL.
 */
const WATCHDOG = `
  const group = require('node:fs').readFileSync(0, 'utf8')
  if (/^\\d+$/.test(group)) process.kill(-group, 'SIGKILL')`

const hasGroups = process.platform !== 'win32'

export interface Command {
  /** Resolves with the command's exit code, or with the signal that ended it. Rejects if it could not be started. */
  ended: Promise<number | NodeJS.Signals>
  /** Sends the signal, and kills what is left after `graceMs`. Of several calls, the earliest deadline counts. */
  stop (signal: NodeJS.Signals, graceMs: number): void
}

/** Gives the pipe to a process that kills the command if this one dies first. Windows does that by itself. */
export async function startWatchdog (): Promise<Writable | undefined> {
  if (!hasGroups) return undefined
  const watchdog = spawn(process.execPath, ['-e', WATCHDOG], {
    env: { ...process.env, NODE_OPTIONS: '' }, detached: true, stdio: ['pipe', 'ignore', 'ignore']
  })
  await once(watchdog, 'spawn')
  return watchdog.stdin.on('error', () => {})
}

/** Whether a group has only processes that have ended. In a container with no init, nobody ever removes those. */
async function hasOnlyZombies (group: number): Promise<boolean> {
  const pids = (await readdir('/proc').catch(() => [])).filter((name) => /^\d+$/.test(name))
  const states: string[] = []
  for (const pid of pids) {
    const stat = await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => '')
    const [state = '', , ofGroup] = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    if (Number(ofGroup) === group) states.push(state)
  }
  return states.length > 0 && states.every((state) => state === 'Z')
}

/** Runs a command in a process group of its own, so that stopping a script also stops what that has started. */
export function startCommand (
  [file, ...args]: [string, ...string[]], env: NodeJS.ProcessEnv, watchdog: Writable | undefined
): Command {
  const child = spawn(file, args, { env, stdio: 'inherit', detached: hasGroups })
  const { pid } = child
  // Until this line the command is unwatched. A shell could report the ID first, but drops variables such as `a.b`.
  if (pid !== undefined) watchdog?.write(String(pid))
  const cancelKills: (() => void)[] = []
  let wasKilled = false

  /** Sends a signal to the command's group, and gives whether any process was there to get it. */
  function send (signal: NodeJS.Signals | 0): boolean {
    wasKilled ||= signal === 'SIGKILL'
    try {
      return pid !== undefined && process.kill(hasGroups ? -pid : pid, signal)
    } catch {
      return false
    }
  }

  async function waitForEnd (): Promise<number | NodeJS.Signals> {
    const [code, signal] = await once(child, 'exit') as [number | null, NodeJS.Signals]
    // A script dies of the signal at once, while the programs that it has started may still be tidying up.
    if (cancelKills.length > 0) {
      while (send(0) && !wasKilled && !await hasOnlyZombies(pid as number)) await sleep(LOOK_EVERY_MS, undefined)
      send('SIGKILL')
    }
    for (const cancel of cancelKills) cancel()
    watchdog?.end(' has ended')
    return code ?? signal
  }

  return {
    ended: waitForEnd(),
    stop (signal, graceMs) {
      cancelKills.push(startTimer(graceMs, () => send('SIGKILL')))
      send(signal)
    }
  }
}

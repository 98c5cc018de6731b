import { constants } from 'node:os'

/** The command gets these as they are. For any other signal it gets SIGTERM, which is what jobs tidy up on. */
const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP']

/**
 * These signals do not end a process, or cannot be caught. The last four report a crash, after which a handler would be
 * called again and again.
 */
const LEFT_ALONE = [
  'SIGCHLD', 'SIGCONT', 'SIGINFO', 'SIGPIPE', 'SIGURG', 'SIGWINCH', 'SIGXFSZ', 'SIGTSTP', 'SIGTTIN', 'SIGTTOU',
  'SIGKILL', 'SIGSTOP', 'SIGBUS', 'SIGFPE', 'SIGILL', 'SIGSEGV'
]

/** Keeps signals from ending this process. Gives a signal that aborts in their place, with the one for the command. */
export function catchSignals (): AbortSignal {
  const interrupted = new AbortController()
  for (const name of Object.keys(constants.signals).filter((name) => !LEFT_ALONE.includes(name))) {
    process.on(name, () => interrupted.abort(PASSED_ON.includes(name) ? name : 'SIGTERM'))
  }
  // npx runs this through a shell, which dies of a signal without passing it on.
  const { ppid } = process
  if (process.env.npm_command === 'exec') setInterval(() => process.ppid === ppid || interrupted.abort('SIGTERM'), 200)
  return interrupted.signal
}

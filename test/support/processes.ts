import { type ChildProcess, fork, type Serializable } from 'node:child_process'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { Test } from 'tap'
import { end, endWithThisProcess } from './children.js'
import { until } from './until.js'

export { listen } from './listen.js'
export { until } from './until.js'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const BOOT_LIMIT_MS = 60_000

/** `npm test` has compiled the sources, which saves each process seconds. An empty `env.COMPILED` declines that. */
function compiledForm (file: string | URL, env: Record<string, string>): string {
  const path = file instanceof URL ? fileURLToPath(file) : file
  const folder = env.COMPILED ?? process.env.COMPILED
  if (!folder || !path.startsWith(ROOT) || !path.endsWith('.ts')) return path
  return join(folder, path.slice(ROOT.length).replace(/ts$/, 'js'))
}

/** An app that runs as a child process. */
export class AppProcess {
  /** What the app has sent with `process.send`, oldest first. */
  readonly messages: unknown[] = []
  readonly child: ChildProcess
  /** All that the app has printed, on either stream. */
  output = ''

  constructor (file: string | URL, env: Record<string, string>) {
    const program = compiledForm(file, env)
    this.child = fork(program, {
      execArgv: program.endsWith('.ts') ? ['--import', import.meta.resolve('tsx')] : [],
      // An app must reach no Redis and no database but the test's.
      env: { ...process.env, REDIS_URL: undefined, DATABASE_URL: undefined, PORT: '0', ...env },
      stdio: ['ignore', 'pipe', 'pipe', 'ipc']
    })
    endWithThisProcess(this.child)
    this.child.on('message', (message) => this.messages.push(message))
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => { this.output += text })
    }
  }

  /** The port of the first loopback URL that the app printed, or 0 before that. */
  get port (): number {
    return Number(/http:\/\/(?:127\.0\.0\.1|localhost):(\d+)\D/.exec(this.output)?.[1] ?? 0)
  }

  get url (): string {
    return `http://127.0.0.1:${this.port}`
  }

  get running (): boolean {
    return this.child.exitCode === null && this.child.signalCode === null
  }

  send (message: Serializable): void {
    this.child.send(message)
  }

  /** Waits for a message that `matches`, which may have come already, and takes it out of `messages`. */
  async message<Message> (matches: (message: Message) => boolean = () => true): Promise<Message> {
    const [message] = await until(() => {
      const index = this.messages.findIndex((candidate) => matches(candidate as Message))
      return index !== -1 && this.messages.splice(index, 1)
    })
    return message as Message
  }

  /** Asks the app to shut down, with SIGTERM, and waits until it has. */
  stop (): Promise<void> {
    return end(this.child, 'SIGTERM')
  }

  /** Crashes the app, with SIGKILL. */
  kill (): Promise<void> {
    return end(this.child, 'SIGKILL')
  }

  /** Stops the process where it is, with SIGSTOP, as a long pause of its machine would. */
  freeze (): void {
    this.child.kill('SIGSTOP')
  }

  thaw (): void {
    this.child.kill('SIGCONT')
  }
}

/**
 * Runs `file`, TypeScript or a bundle, until `t` ends. The app is ready once it prints its URL, as
 * `console.log(await listen(app))` does, or sends its first message.
 */
export async function startProcess (
  t: Test,
  file: string | URL,
  env: Record<string, string> = {}
): Promise<AppProcess> {
  const app = new AppProcess(file, env)
  t.teardown(() => app.kill())
  const isReady = (): boolean => app.port !== 0 || app.messages.length > 0
  await until(() => isReady() || !app.running, BOOT_LIMIT_MS)
  if (!isReady()) throw new Error(`${file.toString()} ended before it was ready:\n${app.output}`)
  return app
}

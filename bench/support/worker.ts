import { type ChildProcess, fork } from 'node:child_process'
import { end, endWithThisProcess } from '../../test/support/children.js'
import { buildInUse, OWN_BUILD } from './baselines.js'

const CALL_LIMIT_MS = 90_000

/** A fresh process under plain Node that runs one file of contenders/. It takes one call at a time. */
export class Worker {
  readonly #child: ChildProcess = fork(new URL('../contenders/main.js', import.meta.url), {
    execArgv: ['--expose-gc'],
    env: { ...process.env, NODE_OPTIONS: '', NODE_ENV: 'production', SUITE_BUILD: buildInUse.getStore() ?? OWN_BUILD }
  })

  static async start (file: string, settings: object): Promise<Worker> {
    const worker = new Worker()
    endWithThisProcess(worker.#child)
    await worker.call('start', file, settings)
    return worker
  }

  call<Result> (method: string, ...args: unknown[]): Promise<Result> {
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new Error(`A contender failed or hung in "${method}"`))
      const timer = setTimeout(fail, CALL_LIMIT_MS).unref()
      this.#child.once('exit', fail).once('message', ({ result }: { result: Result }) => {
        clearTimeout(timer)
        this.#child.off('exit', fail)
        resolve(result)
      })
      this.#child.send([method, ...args])
    })
  }

  stop (): Promise<void> {
    return end(this.#child, 'SIGKILL')
  }
}

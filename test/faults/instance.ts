import { type ChildProcess, fork } from 'node:child_process'
import { end, endWithThisProcess } from '../support/children.js'
import type { RedisProxy } from '../support/proxy.js'
import type { AppSettings } from './app/context.js'
import { Channel, type Handlers } from './channel.js'
import { type Event, time } from './history.js'

export interface InstanceSetting {
  program: string
  settings: AppSettings
  clockErrorMs: number
  /** Between this app and each server. */
  proxies: RedisProxy[]
  /** What the app can call in this process. */
  services: Handlers
  record (event: Event): void
}

/** One app, through all the processes that it has after being killed. */
export class Instance {
  readonly name: string
  readonly proxies: RedisProxy[]
  /** Operations completed by its earlier processes. */
  #operations = 0
  readonly #setting: InstanceSetting
  #child: ChildProcess
  #channel: Channel
  #lives = 0

  constructor (setting: InstanceSetting) {
    this.name = setting.settings.name
    this.proxies = setting.proxies
    this.#setting = setting
  }

  start (): Promise<void> {
    const { program, settings, clockErrorMs, services, record } = this.#setting
    const name = `${settings.name}.${++this.#lives}`
    const env = {
      SETTINGS: JSON.stringify({ ...settings, name, seed: `${settings.seed} ${name}` }),
      CLOCK_ERROR_MS: String(clockErrorMs)
    }
    const child = this.#child = fork(program, { execArgv: [], env, stdio: ['ignore', 'ignore', 'pipe', 'ipc'] })
    endWithThisProcess(child)
    let output = ''
    child.stderr.on('data', (text) => { output += text })

    return new Promise((resolve, reject) => {
      this.#channel = new Channel(child, { ...services, ready: () => resolve() })
      child.on('close', (_code, signal) => {
        if (signal === 'SIGKILL') return
        record({ type: 'surprise', what: `${name} ended: ${output}`, at: time() })
        reject(new Error(`${name} did not start: ${output}`))
      })
    })
  }

  call<Result> (method: string, ...args: unknown[]): Promise<Result> {
    return this.#channel.call(method, ...args)
  }

  async operations (): Promise<number> {
    return this.#operations + await this.call<number>('operations')
  }

  /** Counts what it has done, and crashes it. */
  async crash (): Promise<void> {
    this.#operations = await this.operations()
    await this.kill()
  }

  async kill (): Promise<void> {
    if (this.#child !== undefined) await end(this.#child, 'SIGKILL')
  }

  signal (signal: 'SIGSTOP' | 'SIGCONT'): void {
    this.#child.kill(signal)
  }
}

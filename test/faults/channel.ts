import type { ChildProcess } from 'node:child_process'

export type Handlers = Record<string, (...args: never[]) => unknown>

/** Calls between the harness and an app process, both ways. A call to a process that has gone never settles. */
export class Channel {
  readonly #peer: Pick<ChildProcess, 'send' | 'on'>
  readonly #pending = new Map<number, (result: never) => void>()
  #calls = 0

  constructor (peer: Pick<ChildProcess, 'send' | 'on'>, handlers: Handlers) {
    this.#peer = peer
    peer.on('message', async ({ id, method, args, result }) => {
      if (method !== undefined) return this.#send({ id, result: await handlers[method](...args) })
      this.#pending.get(id)(result)
      this.#pending.delete(id)
    })
  }

  call<Result> (method: string, ...args: unknown[]): Promise<Result> {
    return new Promise((resolve) => {
      this.#pending.set(++this.#calls, resolve)
      this.#send({ id: this.#calls, method, args })
    })
  }

  #send (message: object): void {
    this.#peer.send(message, () => {})
  }
}

import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance, LightMyRequestResponse } from 'fastify'
import { deferred } from '../../core/common/promises.js'
import { storeOf } from '../../plugins/store.js'
import { until } from '../support/until.js'

/** Work that counts its runs and ends when the test says so. */
export class Gate {
  runs = 0
  readonly #opened = deferred()

  /** Gives the number of this run. */
  readonly pass = async (): Promise<number> => {
    const run = ++this.runs
    await this.#opened.promise
    return run
  }

  async entered (runs = 1): Promise<void> {
    await until(() => this.runs >= runs)
  }

  open (): void {
    this.#opened.resolve()
  }
}

/** Waits until exactly `count` waits are open on `app`. A wait for another instance counts as one more. */
export async function waits (app: FastifyInstance, count: number): Promise<void> {
  await until(() => storeOf(app, 'test').store.lifecycle.waits.size === count)
}

/** Waits until `count` duplicates wait on `app` for work that runs on `worker`. */
export function duplicatesWait (app: FastifyInstance, worker: FastifyInstance, count: number): Promise<void> {
  return waits(app, app === worker || count === 0 ? count : count + 1)
}

export function post (
  app: FastifyInstance,
  id: string | undefined,
  { url = '/', headers = {}, payload = {} as object } = {}
): Promise<LightMyRequestResponse> {
  // `inject` starts only when its `then` is called.
  return app
    .inject({
      method: 'POST',
      url,
      payload,
      headers: { ...(id !== undefined && { 'idempotency-key': id }), ...headers }
    })
    .then((response) => response)
}

/** The status, and the short code if it is an error of the suite. */
export function verdict ({ statusCode, body }: { statusCode: number, body: string }): string {
  return [statusCode, .../FST_COORD_(\w+)/.exec(body)?.slice(1) ?? []].join(' ')
}

export const code = (name: string): { code: string } => ({ code: `FST_COORD_${name}` })

export { sleep, until }

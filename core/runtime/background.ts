import { AsyncResource } from 'node:async_hooks'

const TYPE = 'fastify-coordination'

/**
 * Holds the async context of the boot. Work that serves several callers, or none, runs here. Otherwise it would inherit
 * the AsyncLocalStorage stores and the trace of whoever happened to set it off.
 */
export class Background {
  readonly #boot = new AsyncResource(TYPE)

  /** Calls `work` at once. Whatever it starts, such as a timer or a promise's reaction, stays in the background too. */
  run<T> (work: () => T): T {
    // Before Node 24, `enterWith` writes to the current resource, so each run gets one that it cannot spoil for others.
    return this.#boot.runInAsyncScope(newResource).runInAsyncScope(work)
  }
}

function newResource (): AsyncResource {
  return new AsyncResource(TYPE)
}

import type { FastifyBaseLogger } from 'fastify'
import type { CoordinationError } from '../../core/common/errors.js'
import type { Recording } from './response.js'

/**
 * What one guard does at the end of a request. Each step is called once. The response's last byte waits for a step that
 * returns a promise, and for no other. A step that fails is logged.
 */
export interface GuardSteps {
  /** Every hook has let the request pass, and the handler is about to start. It must not throw. */
  onStart? (): void
  /** A streamed body has outgrown `recordUpTo`. `onResponse` follows when it ends. It must not throw. */
  onTooLarge? (): void
  /** The response is decided, or there will be none: the moment for outcomes and refunds. The handler may still be running. */
  onResponse? (recording: Recording): Promise<unknown> | void
  /** After `onResponse`, once the handler has ended too: the moment for releases. */
  onEnd? (): Promise<unknown> | void
  /** `closeTimeout` has passed with the request unfinished: abort its signals. The other steps still follow if it ends. */
  interrupt? (reason: CoordinationError): void
  /** How many bytes of a streamed body `onResponse` wants. While unset or 0, nothing is recorded. */
  readonly recordUpTo?: number
}

export type Step = () => Promise<unknown> | void

/** Runs `steps` from last to first, each after the one before has settled, and then `done`. Synchronous while they are. */
export function unwind (steps: Step[], log: FastifyBaseLogger, done: () => void): void {
  const report = (err: unknown): void => log.error({ err }, 'fastify-coordination: a guard could not finish')
  for (let step = steps.pop(); step !== undefined; step = steps.pop()) {
    try {
      const result = step()
      if (!(result instanceof Promise)) continue
      result.then(() => unwind(steps, log, done), (error) => {
        report(error)
        unwind(steps, log, done)
      }).catch(report)
      return
    } catch (error) {
      report(error)
    }
  }
  done()
}

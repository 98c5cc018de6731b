import { Closing, followedWork, isOwnError } from '../common/errors.js'
import type { WorkSettings } from './options.js'
import type { Ending } from './outcomes.js'

// Decides for how long an ID stays taken after its work. Zero means that the ID is free, and the work may run again.

/** Statuses which usually say that the work was not done and that the same request may yet succeed. */
const NOT_DONE: ReadonlySet<unknown> = new Set([401, 403, 408, 409, 425, 429])

function isFailure ({ failed, statusCode }: Ending): boolean {
  return failed || (typeof statusCode === 'number' && statusCode >= 400)
}

/** Whether it failed only because its caller left or its app is closing, for all that can be known. */
export function wasCutShort (ending: Ending): boolean {
  return (ending.callerLeft === true && isFailure(ending)) || ending.error instanceof Closing
}

/** For work that has not called `commit()`, and then fails, times out or dies. */
export function keepAfterFailure ({ keep, rerun, commit }: WorkSettings): number {
  return rerun || commit === 'manual' ? 0 : keep
}

/** For work that has not called `commit()`, and ends with `ending`. */
export function keepAfter (ending: Ending, settings: WorkSettings): number {
  if (settings.commit === 'start') return settings.keep
  if (ending.disposable === true) return 0
  if (settings.commit === 'manual') return isFailure(ending) ? 0 : settings.keep
  if (NOT_DONE.has(ending.statusCode) && !followedWork(ending.error)) return 0
  return ending.failed ? keepAfterFailure(settings) : settings.keep
}

/** The warning for uncommitted work whose ID is freed by the status of an error that the app did not choose itself. */
export function warningFor (ending: Ending, settings: WorkSettings, place: string): string | undefined {
  if (!isOwnError(ending.error) || keepAfter(ending, settings) >= keepAfterFailure(settings)) return undefined
  return `fastify-coordination: ${ending.error.code} ended the work of "${place}" and freed its ID in spite of `
    + '"keep", so a retry will run the work again. If that could repeat an effect, set option "commit" or call commit().'
}

import { TitleClientError } from '../index.js'

/** The command's own exit statuses. The first four are from sysexits.h, and the last two are those of a shell. */
export const EXIT = { badUsage: 64, noTitle: 75, notAllowed: 77, badSetUp: 78, cannotRun: 126, notFound: 127 } as const

/** A failure that has an exit status of its own. */
export class Failure extends Error {
  readonly status: number

  constructor (status: number, message: string) {
    super(message)
    this.status = status
  }
}

/** Gives the exit status for a title that was not granted. Only `noTitle` says that another try may succeed. */
export function statusAfter (error: unknown): number {
  if (error instanceof Failure) return error.status
  const statusCode = error instanceof TitleClientError ? error.statusCode : undefined
  if (statusCode === undefined || statusCode === 409 || statusCode >= 500) return EXIT.noTitle
  return statusCode === 401 || statusCode === 403 ? EXIT.notAllowed : EXIT.badSetUp
}

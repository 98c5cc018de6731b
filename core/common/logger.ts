/** A logging method in pino's style: a message, or details and then a message. */
export interface LogMethod {
  (message: string): void
  (details: object, message: string): void
}

/** What the suite needs of a logger. A pino logger fits. */
export interface Logger {
  warn: LogMethod
  error: LogMethod
  info?: LogMethod
}

/** Writes to the console, with the message before the details. */
export const consoleLogger: Logger = {
  warn: (...entry: unknown[]) => console.warn(...entry.reverse()),
  error: (...entry: unknown[]) => console.error(...entry.reverse())
}

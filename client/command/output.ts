import { write } from 'node:fs'

let written = Promise.resolve()

/**
 * Writes a line to stderr. The server can send anyone's text, so this removes what could steer the terminal or forge a
 * line. It avoids `process.stderr`, which ends the process if its reader has gone, and blocks it if that is slow.
 */
export function say (text: string): void {
  const line = `fastify-coordination: ${text.replace(/\p{Cc}/gu, ' ')}\n`
  written = written.then(() => new Promise((resolve) => write(2, line, () => resolve())))
}

/** Resolves once all that was said is written, or has failed to be. */
export function allSaid (): Promise<void> {
  return written
}

export function messageOf (error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

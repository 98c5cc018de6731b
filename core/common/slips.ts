const reported = new Set<string>()

/**
 * Reports input that is valid, and yet nearly always a slip. It does so once in a process for each `subject`, which
 * must come from a small set. It is a warning of the process, so that it shows in an app that has no logger too.
 */
export function reportSlip (subject: string, message: string): void {
  if (reported.has(subject)) return
  reported.add(subject)
  process.emitWarning(`fastify-coordination: ${message}`, { code: 'FST_COORD_LIKELY_SLIP' })
}

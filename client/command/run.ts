import { constants } from 'node:os'
import { TitleClientError, type TitleHold } from '../index.js'
import { onAbort, sleep } from '../time.js'
import type { Job } from './arguments.js'
import { startCommand, startWatchdog } from './child.js'
import { Line } from './line.js'
import { allSaid, messageOf, say } from './output.js'
import { assertRunnable } from './program.js'
import { catchSignals } from './signals.js'
import { EXIT, statusAfter } from './statuses.js'

/** How long to try to release. After that the hold is left to go idle or run out. */
const RELEASE_MS = 10_000
/** After a signal, the command has at least this long to end, unless the hold is lost meanwhile. */
const GRACE_MS = 10_000
/** How long the command's start waits for this process's own output to be read. */
const OUTPUT_MS = 1000

/** Describes an error, and names the flag that is likely to be at fault. */
function explain (error: unknown, { userId }: Job): string {
  if (!(error instanceof TitleClientError)) return messageOf(error)
  const { message, statusCode, code } = error
  if (statusCode === 404 && code === undefined) return `${message}. Does --url have the routes' prefix?`
  if (statusCode === 403 && userId !== undefined) return `${message} Leave --user out if a header names the user.`
  return message.replace('"baseUrl"', '--url')
}

/** Holds the title while the command runs, and gives the exit status. */
export async function run (job: Job): Promise<number> {
  const interrupted = catchSignals()
  const line = new Line(job, interrupted)
  let hold: TitleHold
  try {
    assertRunnable(job.command[0], process.env)
    hold = await line.take()
  } catch (error) {
    if (interrupted.aborted) say(`left the line for ${job.titleId}`)
    else say(`did not get ${job.titleId}: ${explain(error, job)}`)
    return statusAfter(error)
  }

  try {
    say(`holding ${line.titleId}${hold.unit === undefined ? '' : `, unit ${hold.unit}`}`)
    void keepExtending(hold, line.endsAt)
    return await runHolding(job, line.titleId, hold, interrupted)
  } finally {
    const released = await Promise.race([hold.release().then(() => true, () => false), sleep(RELEASE_MS, undefined)])
    if (released !== true) say(`could not release ${line.titleId}, so its hold will end by itself`)
  }
}

async function runHolding (job: Job, titleId: string, hold: TitleHold, interrupted: AbortSignal): Promise<number> {
  const env = { ...process.env, TITLE_ID: titleId, TITLE_UNIT: hold.unit ?? '', TITLE_FENCE: String(hold.fence) }
  // A suspended process could neither keep the hold nor stop the command.
  process.on('SIGTSTP', () => say(`cannot be suspended while it holds ${titleId}`))
  const listeners: (() => void)[] = []
  try {
    const [watchdog] = await Promise.all([startWatchdog(), Promise.race([allSaid(), sleep(OUTPUT_MS, undefined)])])
    if (hold.signal.aborted || interrupted.aborted) return EXIT.noTitle
    const command = startCommand(job.command, env, watchdog)
    listeners.push(
      onAbort(interrupted, () => command.stop(interrupted.reason, Math.max(GRACE_MS, hold.stopWithinMs ?? 0))),
      onAbort(hold.signal, () => {
        say(`lost ${titleId}, so the command is stopped. ${messageOf(hold.signal.reason)}`)
        command.stop('SIGTERM', hold.stopWithinMs ?? GRACE_MS)
      })
    )
    const ending = await command.ended
    if (hold.signal.aborted) return EXIT.noTitle
    return typeof ending === 'number' ? ending : 128 + constants.signals[ending]
  } catch (error) {
    say(`could not start the command: ${messageOf(error)}`)
    return (error as NodeJS.ErrnoException).code === 'ENOENT' ? EXIT.notFound : EXIT.cannotRun
  } finally {
    for (const stopListening of listeners) stopListening()
  }
}

/** Extends the hold whenever half of its first length is left, for as long as that adds anything. */
async function keepExtending (hold: TitleHold, firstEnd: number): Promise<void> {
  const early = (firstEnd - performance.now()) / 2
  const clockOffset = hold.expiresAt - firstEnd
  for (let end = 0; hold.expiresAt > end && !hold.signal.aborted;) {
    end = hold.expiresAt
    await sleep(end - clockOffset - early - performance.now(), hold.signal)
    // Routes without `maxHold` refuse, and a hold that has ended is reported by its signal.
    await hold.extend().catch(() => {})
  }
}

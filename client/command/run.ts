import { randomUUID } from 'node:crypto'
import { constants } from 'node:os'
import { createTitleClient, TitleClientError, type TitleHold, type TurnStatus } from '../index.js'
import { onAbort, sleep, startTimer } from '../time.js'
import type { Job } from './arguments.js'
import { startCommand } from './child.js'

/** This is EX_TEMPFAIL of sysexits.h. */
const NO_TITLE = 75
/** How long `--wait 0` gives the server to answer. */
const ANSWER_MS = 15_000
/** How long to try to release. After that the hold is left to go idle or run out. */
const RELEASE_MS = 10_000
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

/** The server can send anyone's text, so this removes what could steer the terminal or forge a line. */
export function say (text: string): void {
  process.stderr.write(`fastify-coordination: ${text.replace(/\p{Cc}/gu, ' ')}\n`)
}

const messageOf = (error: unknown): string => error instanceof Error ? error.message : String(error)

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
  const interrupted = new AbortController()
  for (const name of SIGNALS) process.on(name, () => interrupted.abort(name))
  // npx runs this through a shell, which dies of a signal without passing it on.
  const { ppid } = process
  if (process.env.npm_command === 'exec') setInterval(() => process.ppid === ppid || interrupted.abort('SIGTERM'), 200)
  const line = new Line(job, interrupted.signal)
  let hold: TitleHold
  try {
    hold = await line.take()
  } catch (error) {
    if (interrupted.signal.aborted) say(`left the line for ${job.titleId}`)
    else say(`did not get ${job.titleId}: ${explain(error, job)}`)
    return NO_TITLE
  }

  try {
    if (hold.signal.aborted || interrupted.signal.aborted) return NO_TITLE
    say(`holding ${line.titleId}${hold.unit === undefined ? '' : `, unit ${hold.unit}`}`)
    void keepExtending(hold, line.endsAt)
    return await runHolding(job, line.titleId, hold, interrupted.signal)
  } finally {
    const released = await Promise.race([hold.release().then(() => true, () => false), sleep(RELEASE_MS, undefined)])
    if (released !== true) say(`could not release ${line.titleId}, so its hold will end by itself`)
  }
}

async function runHolding (job: Job, titleId: string, hold: TitleHold, interrupted: AbortSignal): Promise<number> {
  const env = { ...process.env, TITLE_ID: titleId, TITLE_UNIT: hold.unit ?? '', TITLE_FENCE: String(hold.fence) }
  // A suspended process could neither keep the hold nor stop the command.
  process.on('SIGTSTP', () => say(`cannot be suspended while it holds ${titleId}`))
  let stopListening: (() => void) | undefined
  try {
    const command = startCommand(job.command, env)
    onAbort(interrupted, () => command.stop(interrupted.reason))
    stopListening = onAbort(hold.signal, () => {
      say(`lost ${titleId}, so the command is stopped. ${messageOf(hold.signal.reason)}`)
      command.stop('SIGTERM')
    })
    const ending = await command.ended
    if (hold.signal.aborted) return NO_TITLE
    return typeof ending === 'number' ? ending : 128 + constants.signals[ending]
  } catch (error) {
    say(`could not start the command: ${messageOf(error)}`)
    // These are the exit statuses that a shell gives for a command that it cannot find or start.
    return (error as NodeJS.ErrnoException).code === 'ENOENT' ? 127 : 126
  } finally {
    stopListening?.()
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

/** The wait for a turn that no other job shares. */
class Line {
  /** The title's ID, as the server spells it. */
  titleId: string
  /** When the grant ends, on the scale of `performance.now()`. */
  endsAt = 0
  readonly #job: Job
  readonly #givenUp = new AbortController()
  #lastSaid = ''

  constructor (job: Job, interrupted: AbortSignal) {
    this.titleId = job.titleId
    this.#job = job
    onAbort(interrupted, () => this.#givenUp.abort())
  }

  async take (): Promise<TitleHold> {
    const { userId, wait } = this.#job
    const cancelTimer = startTimer(wait || ANSWER_MS, () => this.#giveUp())
    const id = randomUUID()
    try {
      // Routes without `turnIds`, or with no user at all, answer 400.
      return await this.#acquire({ userId, turnId: id }).catch((error: unknown) => {
        if (!(error instanceof TitleClientError) || error.statusCode !== 400) throw error
        return this.#acquire({ userId: `${userId ?? 'run'}-${id}` }).catch((second: unknown) => {
          if (!(second instanceof TitleClientError) || second.statusCode !== 403) throw second
          throw new Error('the routes allow neither a turnId nor a made-up user, so this job could share its turn '
            + 'with another. Register them with turnIds: true.')
        })
      })
    } finally {
      cancelTimer()
    }
  }

  async #acquire (owner: { userId: string | undefined, turnId?: string }): Promise<TitleHold> {
    const { url: baseUrl, headers, titleId, wait } = this.#job
    const { signal } = this.#givenUp
    const client = createTitleClient({ baseUrl, headers, fetch: (url, init) => this.#fetch(url, init) })
    for (;;) {
      try {
        return await client.acquire({ ...owner, titleId }, { signal, onUpdate: (status) => this.#show(status) })
      } catch (error) {
        if (!(error instanceof TitleClientError) || error.retryAfterMs === undefined || wait === 0) throw error
        this.#sayOnce(error.message)
        await sleep(error.retryAfterMs, signal)
      }
    }
  }

  /** The client would retry a failed request in silence, so this reports the failure. */
  async #fetch (url: string, init: RequestInit): Promise<Response> {
    const { origin } = this.#job.url
    const sayRetrying = (why: string): void => this.#sayOnce(`${why}; trying again`)
    const response = await fetch(url, init).catch((error: Error) => {
      if (!init.signal?.aborted) sayRetrying(`cannot reach ${origin} (${messageOf(error.cause ?? error)})`)
      throw error
    })
    if (response.status === 429 || response.status > 501) sayRetrying(`${origin} answers ${response.status}`)
    return response
  }

  #show (status: TurnStatus): void {
    this.titleId = status.titleId
    if (status.status === 'granted') this.endsAt = performance.now() + status.remainingMs
    if (status.status !== 'waiting') return
    const { titleId, position, preparing, estimatedWaitMs } = status
    const seconds = Math.ceil(estimatedWaitMs / 1000)
    const estimate = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`
    this.#sayOnce(`waiting for ${titleId}: ${preparing ? 'being prepared' : `position ${position}`}, about ${estimate}`)
    if (this.#job.wait === 0) this.#giveUp()
  }

  #giveUp (): void {
    this.#givenUp.abort(new Error('the time of --wait is over'))
  }

  #sayOnce (text: string): void {
    if (text !== this.#lastSaid) say(text)
    this.#lastSaid = text
  }
}

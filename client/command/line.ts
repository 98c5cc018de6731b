import { randomUUID } from 'node:crypto'
import { createTitleClient, TitleClientError, type TitleHold, type TurnStatus, type WaitingStatus } from '../index.js'
import { onAbort, sleep, startTimer } from '../time.js'
import type { Job } from './arguments.js'
import { messageOf, say } from './output.js'
import { EXIT, Failure } from './statuses.js'

/** How long `--wait 0` gives the server to answer. */
const ANSWER_MS = 15_000

const OBSTACLES: Record<NonNullable<WaitingStatus['heldUpBy']>, string> = {
  pause: 'the line is paused',
  'no-unit': 'no unit is in service',
  'no-worker': 'no worker is taking the tasks'
}

function outlookOf ({ heldUpBy, estimatedWaitMs }: WaitingStatus): string {
  if (heldUpBy !== undefined) return `, but ${OBSTACLES[heldUpBy]}`
  const seconds = Math.ceil(estimatedWaitMs / 1000)
  // An estimate of 0 is for a task that has never been timed.
  return seconds === 0 ? '' : `, about ${seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`}`
}

/** The wait for a turn that no other job shares. */
export class Line {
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
          throw new Failure(EXIT.badSetUp, 'the routes allow neither a turnId nor a made-up user, so this job could '
            + 'share its turn with another. Register them with turnIds: true.')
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
    const turn = { ...owner, titleId, working: true }
    for (;;) {
      try {
        return await client.acquire(turn, { signal, onUpdate: (status) => this.#show(status) })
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
    const place = status.preparing ? 'being prepared' : `position ${status.position}`
    this.#sayOnce(`waiting for ${status.titleId}: ${place}${outlookOf(status)}`)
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

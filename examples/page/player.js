import { createTitleClient } from 'fastify-coordination/client'

const client = createTitleClient({ baseUrl: '.' })

const ENDINGS = {
  released: 'released',
  cancelled: 'left the line for',
  expired: 'ran out of time with',
  kicked: 'was kicked from',
  failed: 'could not be given'
}

/** One user, with one turn at a time: each turn keeps a connection open, and a browser allows only six to a host. */
export class Player {
  /** The title asked for, until the turn has ended. */
  titleId
  /** From the grant until its end. */
  hold
  #leaving
  #tell

  /** `tell` gets a sentence about each thing that happens to the user. */
  constructor (userId, tell) {
    this.userId = userId
    this.#tell = tell
  }

  async request (titleId) {
    this.titleId = titleId
    this.#leaving = new AbortController()
    this.#tell(`asked for title ${titleId}`)
    try {
      this.hold = await client.acquire({ userId: this.userId, titleId }, { signal: this.#leaving.signal })
      this.hold.signal.addEventListener('abort', ({ target }) => this.#end(target.reason))
      this.#tell(`was granted title ${titleId}`)
    } catch (error) {
      this.#end(error)
    }
  }

  leave () {
    this.#leaving.abort({ reason: 'cancelled' })
  }

  async extend () {
    const { hold, titleId } = this
    const before = hold.expiresAt
    await hold.extend().then(
      () =>
        this.#tell(
          hold.expiresAt > before ? `extended the hold on title ${titleId}` : `cannot hold title ${titleId} any longer`
        ),
      (error) => this.#tell(`could not extend: ${error.message}`)
    )
  }

  async release () {
    await this.hold.release().catch((error) => this.#tell(`could not release: ${error.message}`))
  }

  #end ({ reason, message }) {
    const { titleId } = this
    this.titleId = this.hold = undefined
    this.#tell(reason in ENDINGS ? `${ENDINGS[reason]} title ${titleId}` : `lost title ${titleId}. ${message}`)
  }
}

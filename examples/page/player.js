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
  /** The client's hold, from the grant until it ends. */
  hold
  #leaving
  #log

  /** `log` gets a sentence about each thing that happens to the user. */
  constructor (userId, log) {
    this.userId = userId
    this.#log = log
  }

  async request (titleId) {
    this.titleId = titleId
    this.#leaving = new AbortController()
    this.#log(`asked for title ${titleId}`)
    try {
      this.hold = await client.acquire({ userId: this.userId, titleId }, { signal: this.#leaving.signal })
      this.hold.signal.addEventListener('abort', ({ target }) => this.#end(target.reason))
      this.#log(`was granted title ${titleId}`)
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
    try {
      await hold.extend()
      if (hold.expiresAt > before) this.#log(`extended the hold on title ${titleId}`)
      else this.#log(`cannot hold title ${titleId} any longer`)
    } catch (error) {
      this.#log(`could not extend: ${error.message}`)
    }
  }

  async release () {
    await this.hold.release().catch((error) => this.#log(`could not release: ${error.message}`))
  }

  #end ({ reason, message }) {
    const { titleId } = this
    this.titleId = this.hold = undefined
    this.#log(reason in ENDINGS ? `${ENDINGS[reason]} title ${titleId}` : `lost title ${titleId}. ${message}`)
  }
}

import type { FastifyReply } from 'fastify'
import type { TurnId } from '../../core/title-queue/types.js'
import { onClose } from '../../plugins/guard/connection.js'
import { httpError } from '../shared/refusals.js'

/** One turn never needs more followers than this, however many turns its user has. */
const MOST_FOR_A_TURN = 20

const RETRY_AFTER_S = 5

/** Counts the event streams and long polls that each caller has open here, since each move of a line works for all. */
export class Followers {
  readonly #most: number
  readonly #counts = new Map<string, number>()

  constructor (mostForACaller: number) {
    this.#most = mostForACaller
  }

  /** Counts a request until its connection has closed. Gives `false` if its caller or its turn has too many. */
  add (reply: FastifyReply, caller: string, { titleId, turnId }: TurnId): boolean {
    const [ofCaller, ofTurn] = [JSON.stringify([caller]), JSON.stringify([caller, titleId, turnId])]
    if (this.#countOf(ofCaller) >= this.#most || this.#countOf(ofTurn) >= MOST_FOR_A_TURN) return false
    const change = (by: number): void => {
      for (const key of [ofCaller, ofTurn]) {
        if (this.#counts.set(key, this.#countOf(key) + by).get(key) === 0) this.#counts.delete(key)
      }
    }
    change(1)
    onClose(reply, () => change(-1))
    return true
  }

  #countOf (key: string): number {
    return this.#counts.get(key) ?? 0
  }
}

export function tooManyFollowers (reply: FastifyReply): Error {
  reply.header('retry-after', RETRY_AFTER_S)
  return httpError(429, 'You have too many event streams and long polls open. Close one, or check without wait.')
}

// What a user can do, and what the page says about it afterwards.
import { duration } from './format.js'
import { post, ServerError } from './server.js'
import type { Hold, Turn } from './wire.js'

export interface Action {
  /** These complete "Could not …" and "The server did not confirm …". */
  verb: string
  noun: string
  /** The turn that the user acted on. A remark is shown only while that turn stands. */
  turn?: Turn
  /** Calls the server, and gives a remark if the board will not show the result. */
  send: () => Promise<string | undefined>
  /** Gives a remark if the turn shows that the action has worked, which it may have even though its call failed. */
  seenIn?: (turn: Turn | undefined) => string | undefined
}

export function request (userId: string, titleId: string): Action {
  return { verb: 'ask', noun: 'the request', send: () => post('request-title', { userId, titleId }).then(noRemark) }
}

export function end (userId: string, turn: Turn): Action {
  const holds = turn.status === 'granted'
  return {
    verb: holds ? 'release' : 'leave the line',
    noun: holds ? 'the release' : 'leaving the line',
    turn,
    send: () => post('abort-title', { userId, titleId: turn.titleId, ...holds && { fence: turn.fence } }).then(noRemark)
  }
}

export function extend (userId: string, turn: Hold): Action {
  const { titleId, fence, expiresAt } = turn
  function seenIn (later: Turn | undefined): string | undefined {
    const added = later?.status === 'granted' ? later.expiresAt - expiresAt : 0
    return added > 0 ? `Extended by ${duration(added)}` : undefined
  }
  async function send (): Promise<string> {
    // With `expiresAt`, a second press adds nothing if the first has worked unseen.
    const hold = await post('extend-title', { userId, titleId, fence, expiresAt })
    return seenIn(hold) ?? 'This hold is as long as one may be'
  }
  return { verb: 'extend', noun: 'the extension', turn, send, seenIn }
}

/** Only a 4xx proves that nothing happened. After a time-out or a 5xx, the server may still carry the action out. */
export function remarkOnFailure ({ verb, noun }: Action, error: unknown): string {
  const isRefusal = error instanceof ServerError && error.status < 500
  return isRefusal ? `Could not ${verb}. ${error.message}` : `The server did not confirm ${noun}.`
}

const noRemark = (): undefined => undefined

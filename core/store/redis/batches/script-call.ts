import { Command } from 'ioredis'
import type { Script } from '../script.js'

const AS_TEXT = { replyEncoding: 'utf8' } as const

/** What tracers see in place of a call's keys, arguments and reply. */
const REDACTED = '[redacted]'

type Resolve = (reply: unknown) => void

/**
 * A command that shows its keys and arguments only to the socket, and its reply only to the sender. They hold the
 * bodies, tokens and IDs of many users. Tracers record a command's `args` and what it resolves with, and so do
 * ioredis's diagnostics channels, its debug log and its errors.
 */
export class RedactedCommand extends Command {
  /**
   * How often the command was written to a socket. A client may send it again by itself, after a redirection or a
   * reconnect.
   */
  writes = 0
  #socket: { destroyed?: boolean } | undefined
  #hidden: string[]
  readonly #keyCount: number
  #reply: unknown
  /** This is set while the base class is constructed, when private fields do not exist yet. */
  declare private redactingResolve: Resolve

  // Tracers wrap `resolve` each time that the command is sent. This takes the reply out before any of them gets it.
  static {
    Object.defineProperty(this.prototype, 'resolve', {
      get (this: RedactedCommand) {
        return this.redactingResolve
      },
      set (this: RedactedCommand, resolve: Resolve) {
        this.redactingResolve = (reply) => {
          this.#reply ??= reply
          resolve(REDACTED)
        }
      }
    })
  }

  /** Tracers see `shown`, and Redis gets `hidden`. A script's keys are the `keyCount` after the first two of those. */
  constructor (name: string, shown: string[], hidden: string[], keyCount = 0) {
    super(name, [], AS_TEXT)
    this.args = [...shown, REDACTED]
    this.#hidden = hidden
    this.#keyCount = keyCount
  }

  /** Whether the command was written once, to a socket that has closed since. */
  get wasCutOff (): boolean {
    return this.writes === 1 && this.#socket?.destroyed === true
  }

  /** Resolves with what `decode` makes of the reply, whose strings are buffers. */
  async reply<Reply> (decode: (raw: unknown) => Reply): Promise<Reply> {
    await this.promise
    const reply = decode(this.#reply)
    // V8 puts ioredis's queue entries in old space, where a dead one would keep these alive until a full collection.
    this.#hidden = []
    this.#reply = undefined
    return reply
  }

  /** A Cluster chooses the node by these keys. */
  override getKeys (): string[] {
    return this.#hidden.slice(2, 2 + this.#keyCount)
  }

  override toWritable (socket: object): string | Buffer {
    this.writes++
    this.#socket = socket
    const shown = this.args
    this.args = this.#hidden
    try {
      return super.toWritable(socket)
    } finally {
      this.args = shown
    }
  }
}

export class ScriptCall extends RedactedCommand {
  /** `keys` have the `keyPrefix` already. */
  constructor (script: Script, withSource: boolean, keys: string[], args: string[]) {
    const hidden = [withSource ? script.source : script.sha, String(keys.length), ...keys, ...args]
    super(withSource ? 'eval' : 'evalsha', [script.sha], hidden, keys.length)
  }
}

import { createHash } from 'node:crypto'
import lua from './lua.generated.js'

/** What can be passed to Lua. Strings must be well-formed Unicode, and numbers finite. */
export type Argument = string | number | boolean | readonly Argument[]

/**
 * From first to last:
 * - `renewal`: keeps a lease, claim or place alive. It alone may overtake an earlier call for its key.
 * - `promised`: carries on or ends what a caller has been given, as a release or an outcome does.
 * - `new`: asks for something new, or only reads. It alone is refused before its time is over.
 */
export type Priority = 'renewal' | 'promised' | 'new'

/** One function of a script's `ops` table, with the type of its reply. */
export interface Operation<Reply> {
  readonly script: Script
  readonly name: string
  /**
   * Whether running the operation twice, or after its caller gave up, does no harm. It may write, as a sign of life
   * does. Its batch has no receipt and no deadline, is sent after the other batches, and is not waited for on closing.
   * Default: false.
   */
  readonly idempotent?: boolean
  /** What the operation waits behind when Redis cannot keep up. Default: `'promised'`. */
  readonly priority: Priority
  /**
   * Whether the operation is new work that its caller can do without. It is then refused at once while Redis is silent.
   * Default: false.
   */
  readonly skippable?: boolean
  /**
   * Whether the operation may call `nextFence` or `raiseFence`. Its tag's fence counter then goes with it. Default:
   * false.
   */
  readonly fenced?: boolean
  /**
   * Whether the operation changes nothing that anyone would miss, so that closing need not wait for it. Default: false.
   */
  readonly probe?: boolean
  /**
   * Whether a caller may rely on this reply only once the replicas have it. They confirm through the receipt, so an
   * `idempotent` operation cannot have this. Default: never.
   */
  durable? (reply: Reply): boolean
  /**
   * Whether losing the operation in a failover costs little. It is then `durable` only under a number of `replicas`.
   * Default: false.
   */
  readonly expendable?: boolean
  /** What a call is about, if anything. Calls with the same subject keep their order. Default: the first key. */
  readonly subject?: (keys: readonly string[], args: readonly Argument[]) => string | undefined
  /** How many characters the reply will have, if they can be many. Default: few. */
  replySize? (args: readonly Argument[]): number
  /**
   * Gives the arguments for the script's shortcut, if the shortcut takes such a call. It is used only for a call that
   * is alone in its batch.
   */
  shortcut? (args: readonly Argument[]): string[] | undefined
}

type Traits<Reply> = Partial<Omit<Operation<Reply>, 'script' | 'name'>>

/** A Lua file as scripts/embed.js gives it: the sources that it includes, and then its own. */
export type LuaFile = readonly string[]

/**
 * Files that most calls do not need. Redis defines a script's functions anew on every call, but these only once
 * `rare()` is called or one of their operations is asked for.
 */
export function rarely (...files: LuaFile[]): LuaFile {
  return ['rare = function()', 'rare = function() return ops end', ...files.flat(), 'return ops', 'end']
}

/** A feature's Lua files, each once and after those that it includes, and then the batch runner. */
export class Script {
  readonly source: string
  readonly sha: string

  /** `shortcut` comes before all else. It answers a batch of one call itself, or turns `ARGV` into batch.lua's form. */
  constructor (files: LuaFile[], shortcut: LuaFile = []) {
    // Lua allows 200 local variables at a time, so the feature's end before those of the batch runner begin.
    const feature = ['do -- the feature', ...files.flat(), 'end -- the feature']
    const given = [shortcut, lua.prelude, lua.fences, lua.messages, feature, lua.batch]
    this.source = [...new Set(given.flat())].join('\n')
    this.sha = createHash('sha1').update(this.source).digest('hex')
  }

  operation<Reply> (name: string, traits: Traits<Reply> = {}): Operation<Reply> {
    // Every operation has every field, so that the code which reads them sees one shape.
    const { priority = 'promised', idempotent, skippable, fenced, probe, durable, expendable } = traits
    const { subject, replySize, shortcut } = traits
    return {
      script: this, name, idempotent, priority, skippable, fenced, probe, durable, expendable, subject, replySize,
      shortcut
    }
  }
}

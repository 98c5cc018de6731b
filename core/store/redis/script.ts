import { createHash } from 'node:crypto'
import lua from './lua.generated.js'

/** One function of a script's `ops` table, with the type of its reply. */
export interface Operation<Reply> {
  readonly script: Script
  readonly name: string
  /** It writes nothing, so it can simply run again and its reply is not stored. */
  readonly readOnly?: boolean
  /** It may call `nextFence` or `raiseFence`, so its tag's counter goes with it. */
  readonly fenced?: boolean
  /** It changes nothing that anyone would miss, so closing does not wait for it. */
  readonly probe?: boolean
  /** Whether a caller may rely on this reply only once the replicas have it. Not for a `readOnly` operation. */
  durable? (reply: Reply): boolean
}

/**
 * Files that most calls do not need. Redis defines a script's functions anew on every call, but these only once `rare()`
 * is called or one of their operations is asked for.
 */
export function rarely (...files: string[]): string {
  return ['rare = function()', 'rare = function() return ops end', ...files, 'return ops', 'end'].join('\n')
}

/** A feature's Lua files, in order, between what the store gives them and its batch runner. */
export class Script {
  readonly source: string
  readonly sha: string

  constructor (...files: string[]) {
    this.source = [lua.prelude, lua.fences, lua.messages, ...files, lua.batch].join('\n')
    this.sha = createHash('sha1').update(this.source).digest('hex')
  }

  operation<Reply> (name: string, traits: Omit<Operation<Reply>, 'script' | 'name'> = {}): Operation<Reply> {
    const { readOnly = false, fenced = false, probe = false, durable } = traits
    return { script: this, name, readOnly, fenced, probe, durable }
  }
}

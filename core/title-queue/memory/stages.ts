import type { Stage } from '../backend.js'

// A turn goes from waiting to ready, preparing and granted, and leaves out the middle two if it needs no task. When it
// ends, a cleanup may take over its seat. lua/stages.lua has the same table.

interface Traits {
  /** The section in which the title keeps a turn of this stage. All but `waiting` and `stuck` are seats. */
  section: 'cleanups' | 'holders' | 'admitted' | 'waiting' | 'stuck'
  /** The turn has a position. */
  inLine?: true
  /** The turn's user has to keep checking. So does a holder, if the queue has a `holderIdleTimeout`. */
  idles?: true
  wantsSlot?: true
  hasSlot?: true
  /** The turn has a deadline. */
  lapses?: true
}

export const STAGES: Record<Stage, Traits> = {
  waiting: { section: 'waiting', inLine: true, idles: true },
  ready: { section: 'admitted', inLine: true, idles: true, wantsSlot: true },
  preparing: { section: 'admitted', inLine: true, hasSlot: true, lapses: true },
  granted: { section: 'holders', lapses: true },
  // A cleanup whose turn's hold has ended, while the holder's work has not stopped yet.
  stopping: { section: 'cleanups', lapses: true },
  // A cleanup whose turn's `prepare` was aborted, and has not stopped yet.
  settling: { section: 'cleanups', hasSlot: true, lapses: true },
  dirty: { section: 'cleanups', wantsSlot: true },
  cleaning: { section: 'cleanups', hasSlot: true, lapses: true },
  // A cleanup whose attempts have failed. It has paused its unit or title, and waits for that to be resumed.
  stuck: { section: 'stuck' }
}

import type { Clock } from '../runtime/clock.js'
import { now } from '../runtime/time.js'

/** A split vote waits at least this long for the servers that have not answered. */
const GRACE_MS = 25

export function majorityOf (servers: number): number {
  return Math.floor(servers / 2) + 1
}

export interface Tally<Yes> {
  yes: Yes[]
  /** Whether so many servers said no that the rest cannot make a majority. */
  refused: boolean
  /** Why some server gave no answer, if one failed. */
  error: unknown
}

/**
 * Counts votes, where `false` is no, and resolves as soon as the rest cannot change the result. It rejects if no
 * majority can answer at all. With a `clock`, once a majority has answered without agreeing, it waits only briefly for
 * the other servers, which may be silent.
 */
export function tally<Yes> (votes: Promise<Yes | false>[], clock?: Clock): Promise<Tally<Yes>> {
  const needed = majorityOf(votes.length)
  const spare = votes.length - needed
  const start = now()
  const result: Tally<Yes> = { yes: [], refused: false, error: undefined }
  let no = 0
  let failed = 0
  let decided = false

  return new Promise((resolve, reject) => {
    const grace = clock?.alarm(() => decide(), true)
    function decide (): void {
      decided = true
      grace?.clear()
      result.refused = no > spare
      if (failed > spare) reject(result.error)
      else resolve(result)
    }
    function decideIfClear (): void {
      const answered = result.yes.length + no
      if (result.yes.length >= needed || no > spare || failed > spare || answered + failed === votes.length) decide()
      else if (answered === needed) grace?.set(now() + Math.max(GRACE_MS, now() - start))
    }
    function onAnswer (answer: Yes | false): void {
      if (decided) return
      if (answer === false) no++
      else result.yes.push(answer)
      decideIfClear()
    }
    function onFailure (error: unknown): void {
      if (decided) return
      failed++
      result.error = error
      decideIfClear()
    }
    for (const vote of votes) vote.then(onAnswer, onFailure)
  })
}

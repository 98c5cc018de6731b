import { groupBy, only } from '../history.js'
import type { Check } from './violation.js'

export const checkDedupe: Check = function* (history, { ttl }) {
  const endings = new Map(only(history, 'ran').map((ending) => [ending.run, ending]))
  // With `rerun`, work that finds its signal aborted does nothing, and another may have taken over.
  const runs = only(history, 'run').filter(({ rerun, valid }) => valid || !rerun)

  for (const ofOneId of groupBy(runs, ({ id }) => id)) {
    for (let i = 1; i < ofOneId.length; i++) {
      const [earlier, later] = ofOneId.slice(i - 1, i + 1)
      const ending = endings.get(earlier.run)
      const overlaps = ending !== undefined && later.at < ending.validUntil
      const failed = ending?.threw === true || (ending?.stored !== true && later.at >= earlier.askedAt + ttl)
      if (later.rerun && failed && !overlaps) continue
      const why = later.rerun ? 'work ran again without having failed' : 'work ran twice'
      yield { promise: 'once', why, events: [earlier, ending, later].filter(Boolean) }
    }
  }

  const runsByName = new Map(only(history, 'run').map((run) => [run.run, run]))
  for (const outcome of only(history, 'outcome')) {
    if (runsByName.get(outcome.run)?.id !== outcome.id) {
      yield { promise: 'once', why: 'an outcome is not of the work for its ID', events: [outcome] }
    }
  }
}

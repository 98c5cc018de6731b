import { groupBy, only } from '../history.js'
import type { Check } from './violation.js'

/** Each key is used for much less than its window, so it has one. */
export const checkQuotas: Check = function* (history) {
  for (const events of groupBy(only(history, 'use'), ({ key }) => key)) {
    if (events.length > events[0].limit) {
      yield { promise: 'quota', why: 'more uses were allowed than the limit', events }
    }
  }
}

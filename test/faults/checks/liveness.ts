import { only } from '../history.js'
import type { Check } from './violation.js'

export const checkLiveness: Check = function* (history, { ttl }) {
  for (const event of only(history, 'recovery')) {
    if (event.stalled.length > 0 || event.tookMs > 2 * ttl) yield { promise: 'progress', why: 'work did not resume within two ttls', events: [event] }
  }
  for (const event of only(history, 'surprise')) yield { promise: 'progress', why: 'something failed that no fault explains', events: [event] }
  for (const event of only(history, 'leftover')) yield { promise: 'cleanup', why: 'a key was left behind', events: [event] }
}

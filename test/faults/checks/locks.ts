import { groupBy, only } from '../history.js'
import { type Check, crowds, inversions } from './violation.js'

export const checkLocks: Check = function* (history) {
  for (const grants of groupBy(only(history, 'hold'), ({ key }) => key)) {
    const valid = grants.filter(({ until }) => until !== undefined)
    for (const events of crowds(valid)) yield { promise: 'holders', why: 'more valid holders than allowed', events }

    const exclusive = valid.filter(({ permits }) => permits === 1)
    for (let i = 1; i < exclusive.length; i++) {
      if (exclusive[i].fence <= exclusive[i - 1].fence) {
        yield { promise: 'holders', why: 'a later holder has no greater fence', events: exclusive.slice(i - 1, i + 1) }
      }
    }

    for (const events of groupBy(grants, ({ fence }) => String(fence))) {
      if (events.length > 1) yield { promise: 'fences', why: 'one fence was given twice', events }
    }
    for (const events of inversions(grants, ({ at }) => at)) {
      yield { promise: 'fences', why: 'a fence did not rise', events }
    }

    const queued = grants.filter(({ queuedBy }) => queuedBy !== undefined)
    for (const equals of groupBy(queued, ({ priority }) => String(priority))) {
      for (const events of inversions(equals, ({ queuedBy }) => queuedBy)) {
        yield { promise: 'order', why: 'a waiter was overtaken', events }
      }
    }
    for (const urgent of queued) {
      // The lock was still held when `urgent` was in line, so the next grant was made after that.
      const held = exclusive.findIndex(({ until }) => until > urgent.queuedBy)
      for (let i = held + 1; held !== -1 && exclusive[i]?.fence < urgent.fence; i++) {
        if (!(exclusive[i].priority < urgent.priority)) continue
        yield { promise: 'order', why: 'a lower priority went first', events: [exclusive[held], exclusive[i], urgent] }
      }
    }
  }

  for (const writes of groupBy(only(history, 'write'), ({ key }) => key)) {
    for (let i = 1; i < writes.length; i++) {
      if (writes[i].value !== writes[i - 1].value + 1) {
        yield { promise: 'register', why: 'an update was lost', events: writes.slice(i - 1, i + 1) }
      }
    }
  }
}

import { type EventOf, groupBy, only } from '../history.js'
import { type Check, crowds, type Violation } from './violation.js'

type Delivery = EventOf<'delivered'>

function* checkUnit (steps: EventOf<'used' | 'cleaned'>[]): Iterable<Violation> {
  let dirtyBy: EventOf<'used'> | undefined
  for (const step of steps) {
    if (step.type === 'cleaned') {
      if (step.askedAt >= dirtyBy?.at) dirtyBy = undefined
      continue
    }
    if (dirtyBy !== undefined && dirtyBy.turn !== step.turn) {
      yield { promise: 'units', why: 'a unit was handed out dirty', events: [dirtyBy, step] }
    }
    dirtyBy = step
  }
}

function* checkStopping (work: EventOf<'stopping'>, steps: EventOf<'used' | 'cleaned'>[]): Iterable<Violation> {
  const early = steps.find((step) => {
    const began = step.type === 'cleaned' ? step.askedAt : step.at
    const isOther = step.unit === work.unit && (step.type === 'cleaned' || step.turn !== work.turn)
    return isOther && began > work.at && began < Math.min(work.until, work.safeUntil)
  })
  if (early === undefined) return
  yield { promise: 'stopping', why: 'a unit passed on while its holder was stopping', events: [work, early] }
}

/** With one unit, a turn is seated after the last one has left the seat. Who was in line by then had its chance. */
function* checkOrder (events: Delivery[]): Iterable<Violation> {
  const waiting = new Map<string, Delivery>()
  let leftAt = ''
  for (const event of events) {
    const own = waiting.get(event.turn)
    if (event.change === 'queued') waiting.set(event.turn, event)
    else waiting.delete(event.turn)
    if (event.change === 'ended' && event.unit !== undefined) leftAt = event.id
    if (event.change !== 'granted' || own === undefined) continue
    const passed = [...waiting.values()].find(({ id, priority }) => {
      return id < own.id ? priority >= own.priority : id < leftAt && priority > own.priority
    })
    if (passed === undefined) continue
    waiting.delete(passed.turn)
    yield { promise: 'priority', why: 'a turn was overtaken', events: [passed, own, event] }
  }
}

export const checkLab: Check = function* (history) {
  const steps = history.filter(({ type }) => type === 'used' || type === 'cleaned')
  for (const ofUnit of groupBy(steps, ({ unit }) => unit)) yield* checkUnit(ofUnit)
  for (const work of only(history, 'stopping')) yield* checkStopping(work, steps)

  const [kept] = only(history, 'kept')
  const deliveries = only(history, 'delivered')
  for (const name of kept?.consumers ?? new Set(deliveries.map(({ consumer }) => consumer))) {
    const own = deliveries.filter(({ consumer }) => consumer === name)
    for (const events of crowds(own)) yield { promise: 'events', why: 'a consumer had two leaders', events }

    const firsts = groupBy(own, ({ id }) => id).map(([first]) => first)
    for (let i = 1; i < firsts.length; i++) {
      if (firsts[i].id > firsts[i - 1].id) continue
      yield { promise: 'events', why: 'an event came out of order', events: firsts.slice(i - 1, i + 1) }
    }
    const ids = new Set(firsts.map(({ id }) => id))
    const missed = kept?.ids.find((id) => !ids.has(id))
    if (missed !== undefined) yield { promise: 'events', why: `"${name}" never got ${missed}`, events: [kept] }

    const granted = new Set(firsts.filter(({ change }) => change === 'granted').map(({ fence }) => fence))
    for (const hold of kept === undefined ? [] : only(history, 'hold')) {
      if (!hold.key.startsWith('unit ') || granted.has(hold.fence)) continue
      yield { promise: 'events', why: `"${name}" never heard of a grant`, events: [hold, kept] }
    }
    yield* checkOrder(firsts.filter(({ titleId }) => titleId === 'one unit'))
  }
}

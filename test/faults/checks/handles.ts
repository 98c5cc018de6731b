import { groupBy, only } from '../history.js'
import type { Check } from './violation.js'

const nameOf = ({ key, fence }: { key: string, fence: number }): string => `${key} ${fence}`

/** Every key whose handles are given out is exclusive, so a lease has ended once a later one was granted. */
export const checkHandles: Check = function* (history, { ttl }) {
  const successors = new Map(groupBy(only(history, 'hold'), ({ key }) => key).flatMap((grants) => {
    const byFence = grants.toSorted((a, b) => a.fence - b.fence)
    // A frozen holder records its grant late, so the next fence is not always the first to have been seen.
    let first = byFence.at(-1)
    return byFence.toReversed().slice(1).map((grant) => {
      const pair = [nameOf(grant), first] as const
      if (grant.at < first.at) first = grant
      return pair
    })
  }))
  const releases = new Map(only(history, 'releasing').toReversed().map((release) => [nameOf(release), release]))
  const lastValid = new Map(only(history, 'copy').map((copy) => [nameOf(copy), copy]))

  for (const call of only(history, 'handle')) {
    const next = successors.get(nameOf(call))
    if (call.found !== undefined && nameOf(call.found) !== nameOf(call)) {
      yield { promise: 'handles', why: 'a restored lease is another grant', events: [call] }
    } else if (call.held && next?.at < call.sentAt) {
      yield { promise: 'handles', why: `an ended lease could still ${call.call}`, events: [next, call] }
    }

    const copy = lastValid.get(nameOf(call))
    const released = releases.get(nameOf(call))?.at < call.at
    if (call.call === 'restore' && !call.held && !released && copy?.at > call.at) {
      yield { promise: 'handles', why: 'a valid lease could not be restored', events: [call, copy] }
    }
  }

  for (const copy of lastValid.values()) {
    const next = successors.get(nameOf(copy))
    if (next === undefined) continue
    // Only a release lets the next holder in before every copy has given up.
    const grace = releases.get(nameOf(copy))?.at < next.at ? ttl : 0
    if (copy.at > next.at + grace) {
      yield { promise: 'handles', why: 'a copy of a lease stayed valid beside the next holder', events: [next, copy] }
    }
  }
}

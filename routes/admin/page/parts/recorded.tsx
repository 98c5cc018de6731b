// Puts a recorded change into words.
import type { ComponentChildren, VNode } from 'preact'
import type { RecordedAction } from '../wire.js'
import { count, pauseInWords, timeOf } from '../words.js'
import { Id, Name } from './text.js'

type Target = RecordedAction['target']

/** The record of a change names only this many units. */
const LONGEST_LIST = 100

export function Job ({ turnId }: { turnId?: string | undefined }): VNode | null {
  return turnId === undefined ? null : <> (job <Id>{turnId}</Id>)</>
}

/** A unit, a title or the whole queue. */
export function Place ({ titleId, unit }: Target): VNode {
  if (unit === undefined) return titleId === undefined ? <>the whole queue</> : <Name>{titleId}</Name>
  return <><Name>{unit}</Name>{titleId !== undefined && <> of <Id>{titleId}</Id></>}</>
}

function settingsIn ({ capacity, units }: Target, had: string[] = []): string {
  const listed = (verb: string, names: string[]): string[] => names.length === 0 ? [] : [`${verb} ${names.join(', ')}`]
  const ofUnits = units === undefined ? [] : Math.max(units.length, had.length) >= LONGEST_LIST ? ['set its units'] : [
    ...listed('added', units.filter((unit) => !had.includes(unit))),
    ...listed('removed', had.filter((unit) => !units.includes(unit)))
  ]
  return [...capacity === undefined ? [] : [`set the capacity to ${count(capacity)}`], ...ofUnits].join('; ')
}

function deedOf ({ action, target, before }: RecordedAction): ComponentChildren {
  const { key, id, scope, route, statusCode, until, userId, titleId, reason } = target
  const where = [route, ...Object.values(target.constraints ?? {})].join(', ')
  const work = <><Name>{id}</Name>{where && <> of <Id>{scope ?? 'public'}</Id> on <Id>{where}</Id></>}</>
  switch (action) {
    case 'locks:revoke':
      return <>revoked a lease on <Name>{key}</Name></>
    case 'dedupe:resolve':
      return <>resolved {work}{statusCode !== undefined && ` with a ${statusCode}`}</>
    case 'dedupe:forget':
      return <>forgot {work}</>
    case 'quotas:reset':
      return <>reset <Name>{key}</Name></>
    case 'quotas:block':
      if (until === undefined) return <>unblocked <Name>{key}</Name></>
      return <>blocked <Name>{key}</Name> until {timeOf(until)}</>
    case 'titles:kick':
      return <>kicked <Name>{userId}</Name><Job {...target} /> from <Name>{titleId}</Name></>
    case 'titles:pause':
      return <>{target.paused ? 'paused' : 'resumed'} <Place {...target} />{reason && <>: <Id>{reason}</Id></>}</>
    case 'titles:configure': {
      const settings = target.reset ? 'it goes by the options again' : settingsIn(target, before?.units)
      return <>configured <Name>{titleId}</Name>{settings && <>: <Id>{settings}</Id></>}</>
    }
  }
}

export function Deed ({ recorded }: { recorded: RecordedAction }): VNode {
  return <>{recorded.operator === null ? 'An operator' : <Name>{recorded.operator}</Name>} {deedOf(recorded)}</>
}

/** Says how the target stood before the change, if that is known. */
export function beforeOf ({ action, before }: RecordedAction): string | undefined {
  if (before === undefined) return undefined
  const { owner, since = 0, failed, statusCode, blockedUntil, limits = [], unit, position, capacity, units } = before
  switch (action) {
    case 'locks:revoke':
      return `held${owner ? ` by ${owner}` : ''} since ${timeOf(since)}`
    case 'dedupe:resolve':
    case 'dedupe:forget':
      if (failed) return `failed${statusCode === undefined ? '' : ` with a ${statusCode}`}`
      return before.cause === 'timeout' ? 'unknown, since it timed out' : before.state
    case 'quotas:reset':
    case 'quotas:block':
      return [
        blockedUntil === undefined ? 'not blocked' : `blocked until ${timeOf(blockedUntil)}`,
        ...limits.map(({ name, used }) => `${count(used)} used${name === null ? '' : ` (${name})`}`)
      ].join(', ')
    case 'titles:kick':
      return `${position === undefined ? 'holding' : `number ${position} in line`}${unit ? `, on ${unit}` : ''}`
    case 'titles:pause':
      return pauseInWords(before)
    case 'titles:configure': {
      const ofUnits = units === undefined ? '' : `, units ${units.join(', ')}`
      return `${capacity === undefined ? 'no stored capacity' : `capacity ${count(capacity)}`}${ofUnits}`
    }
  }
}

import type { VNode } from 'preact'
import type { Change } from '../../changing/change.js'
import { Id } from '../../parts/text.js'
import type { Search } from '../../reading/search.js'
import { get } from '../../server.js'
import type { Quota } from '../../wire.js'
import { count, timeOf } from '../../words.js'

type Making = (quota: Quota, search: Search<Quota>) => Change

const LENGTHS = { '15m': '15 minutes', '1h': '1 hour', '1d': '1 day', '7d': '7 days', '30d': '30 days' }

const CACHED = 'If a guard has cacheRefusals, other instances may go on refusing the key until that time is over.'

const blockOf = ({ blockedUntil }: Quota): string =>
  blockedUntil === undefined ? 'not blocked' : `blocked until ${timeOf(blockedUntil)}`

const usesOf = ({ limits }: Quota): string =>
  limits.map(({ name, used }) => `${count(used)}${name === null ? '' : ` (${name})`}`).join(', ') || 'nothing'

/** Whether the server would still take the version that was seen. api/quota-routes.ts has the form of a version. */
function isUnreset (quota: Quota, seen: Quota): boolean {
  const [, longestWindow = ''] = seen.version.split(/[:,]/)
  return quota.blockedUntil === seen.blockedUntil && quota.version.split(/[:,]/).includes(longestWindow)
}

/** What the three changes have in common. `anew` gives the same change for the key's state, if that makes sense. */
function about (
  seen: Quota, search: Search<Quota>, isSame: (quota: Quota) => boolean, anew: (quota: Quota) => Change | false
): Pick<Change, 'facts' | 'look' | 'record'> {
  const { key } = seen
  return {
    facts: { Used: usesOf(seen), State: blockOf(seen) },
    async look () {
      const { now, ...quota } = await get('quota', { key })
      search.put(key, quota.limits.length > 0 || quota.blockedUntil !== undefined ? quota : undefined, now)
      const words = <>The key is {blockOf(quota)}. It has used <Id>{usesOf(quota)}</Id>.</>
      return { asSeen: isSame(quota), words, anew: anew(quota) }
    },
    record: { search: key, concerns: ({ action, target }) => action.startsWith('quotas:') && target.key === key }
  }
}

export const resetting: Making = (seen, search) => ({
  ...about(seen, search, (quota) => isUnreset(quota, seen), (quota) => {
    return quota.limits.length > 0 && resetting(quota, search)
  }),
  title: <>Reset <Id>{seen.key}</Id>?</>,
  effects: [
    'All its limits go back to nothing used, also that of a billing month, and any block ends. This cannot be undone.',
    CACHED
  ],
  verb: 'Reset',
  danger: true,
  order: () => ({ path: 'quotas/reset', body: { key: seen.key, ifVersion: seen.version } }),
  done: `Reset ${seen.key}.`
})

function Length (): VNode {
  return (
    <label class="field">
      For how long
      <select name="for" required>
        <option value="">Choose…</option>
        {Object.entries(LENGTHS).map(([value, text]) => <option value={value}>{text}</option>)}
      </select>
    </label>
  )
}

export const blocking: Making = (seen, search) => ({
  ...about(seen, search, ({ blockedUntil }) => blockedUntil === seen.blockedUntil, (quota) => {
    return quota.blockedUntil === undefined && blocking(quota, search)
  }),
  title: <>Block <Id>{seen.key}</Id>?</>,
  effects: ['Every use of this key is refused until the block ends, and none is counted. Those who wait stay in line.'],
  details: <Length />,
  startsInForm: true,
  verb: 'Block',
  danger: true,
  order: (form) => ({ path: 'quotas/block', body: { key: seen.key, for: form.for, ifVersion: seen.version } }),
  done: `Blocked ${seen.key}.`
})

export const unblocking: Making = (seen, search) => ({
  ...about(seen, search, ({ blockedUntil }) => blockedUntil === seen.blockedUntil, (quota) => {
    return quota.blockedUntil !== undefined && unblocking(quota, search)
  }),
  title: <>Unblock <Id>{seen.key}</Id>?</>,
  effects: [
    'The block ends, and the counts stay. So a limit that is used up goes on refusing, and if it has blockFor, the '
    + 'next try starts a new block. Reset clears the counts too.',
    CACHED
  ],
  verb: 'Unblock',
  order: () => ({ path: 'quotas/unblock', body: { key: seen.key, ifVersion: seen.version } }),
  done: `Unblocked ${seen.key}.`
})

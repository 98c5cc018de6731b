// Every action of the console, with what it takes to try it and to check the store afterwards.
//
// `state` reads what the action changes, and `made` is what that gives once it has been made. The Lua `operation` makes
// it, and `afterwards` is what a look-up then says. After the first operator's change, life goes on with `meanwhile`.
// The second operator's change would then do harm, so that operator must be told what has happened `instead`.
import { until } from '../support/until.js'

const HOUR = { limit: 10, window: '1h' }
const turn = (userId: string) => ({ userId, titleId: 'pixel', turnId: 'j1' })
const where = { route: 'POST /pay/:user', scope: 'ada' }

const stateOf = (key: string) => async ({ rival }) => {
  const { state, failed, statusCode } = await rival.dedupe.inspect(key, where) ?? { state: 'free' }
  return `${failed ? 'failed' : state}${statusCode ? ` ${statusCode}` : ''}`
}
const settles = (key: string) => async (fleet) => {
  await fleet.pay(key)
  await until(async () => (await fleet.rival.dedupe.inspect(key, where))?.since)
}
const quotaOf = async ({ rival }) => {
  const { used, blockedUntil } = await rival.quotas.peek('plan', HOUR)
  return [used, blockedUntil === undefined ? 0 : Math.round((blockedUntil - Date.now()) / 3_600_000)]
}
const pixelOf = async ({ rival }) => (await rival.titleQueue.list()).titles[0]
const fillsLab = async ({ rival }) => {
  for (const user of ['u1', 'u2', 'u3']) await rival.titleQueue.request(turn(user))
}
const statusOf = (user: string) => async ({ rival }) => (await rival.titleQueue.check(turn(user))).status

async function fillResponse (page, operator: string) {
  await page.getByLabel('Status').fill(operator === 'ann' ? '201' : '402')
  await page.getByLabel('Body').fill('{}')
}

export const ACTIONS = {
  revoke: {
    screen: 'locks',
    // Its holder never confirms, as one that is frozen would not.
    prepare: async ({ rival }) => (await rival.locks.acquire('export', { ttl: '1h', renew: false })).handle,
    button: 'Revoke the lease on export',
    state: async ({ rival }) => (await rival.locks.inspect('export')).holders[0].revoked === true,
    made: true,
    done: 'Revoked the lease on export.',
    operation: 'revoke',
    afterwards: /^The lease is revoked/,
    instead: /^The lease is revoked, but its holder has not .* The lock passes on in (59 min|1 h).*bob revoked/
  },
  resolve: {
    screen: 'requests',
    prepare: settles('order-1'),
    button: 'Resolve order-1 of ada',
    fill: fillResponse,
    state: stateOf('order-1'),
    made: 'kept 201',
    done: 'Resolved order-1.',
    operation: 'resolve',
    afterwards: /^The ID has been resolved with a 201/,
    instead: /^The ID has been resolved with a 402, and retries get that answer\..*bob resolved order-1 of ada/
  },
  'resolve a failure': {
    screen: 'requests?state=failed',
    prepare: settles('failed-1'),
    button: 'Resolve failed-1 of ada',
    fill: fillResponse,
    state: stateOf('failed-1'),
    made: 'kept 201',
    done: 'Resolved failed-1.',
    operation: 'resolve',
    afterwards: /^The ID has been resolved with a 201/,
    instead: /^The ID has been resolved with a 402/
  },
  forget: {
    screen: 'requests',
    prepare: settles('order-1'),
    button: 'Forget order-1 of ada',
    state: stateOf('order-1'),
    made: 'free',
    done: 'Forgot order-1.',
    operation: 'forget',
    afterwards: /^The ID is free/,
    meanwhile: settles('order-1'),
    instead: /^A retry has run the work again\. It timed out at .*bob forgot order-1/
  },
  reset: {
    screen: 'quotas',
    prepare: ({ rival }) => rival.quotas.take('plan', { ...HOUR, cost: 9 }),
    button: 'Reset plan',
    state: quotaOf,
    made: [0, 0],
    done: 'Reset plan.',
    operation: 'reset',
    afterwards: /It has used nothing/,
    meanwhile: ({ rival }) => rival.quotas.take('plan', { ...HOUR, cost: 4 }),
    instead: /^The key is not blocked\. It has used 4\..*bob reset plan/
  },
  block: {
    screen: 'quotas',
    prepare: ({ rival }) => rival.quotas.take('plan', HOUR),
    button: 'Block plan',
    fill: (page, operator) => page.getByLabel('For how long').selectOption(operator === 'ann' ? '1d' : '1h'),
    state: quotaOf,
    made: [1, 24],
    done: 'Blocked plan.',
    operation: 'block',
    afterwards: /^The key is blocked until/,
    instead: /^The key is blocked until .*bob blocked plan until/
  },
  unblock: {
    screen: 'quotas?blocked=true',
    prepare: ({ rival }) => rival.quotas.block('plan', { for: '1h' }),
    button: 'Unblock plan',
    state: quotaOf,
    made: [0, 0],
    done: 'Unblocked plan.',
    operation: 'unblock',
    afterwards: /^The key is not blocked/,
    meanwhile: ({ rival }) => rival.quotas.block('plan', { for: '2h' }),
    instead: /^The key is blocked until .*bob unblocked plan/
  },
  'kick a holder': {
    screen: 'titles',
    prepare: ({ rival }) => rival.titleQueue.request(turn('u1')),
    button: 'Kick u1 (job j1) from pixel',
    state: statusOf('u1'),
    made: 'none',
    done: 'Kicked u1 from pixel.',
    operation: 'release',
    afterwards: /^The turn has ended, because it was kicked/,
    meanwhile: ({ rival }) => rival.titleQueue.request(turn('u1')),
    instead: /^u1 now holds pixel, on p2\..*bob kicked u1 \(job j1\) from pixel/
  },
  'kick a waiter': {
    screen: 'titles',
    prepare: fillsLab,
    button: 'Kick u3 (job j1) from pixel',
    state: statusOf('u3'),
    made: 'none',
    done: 'Kicked u3 from pixel.',
    operation: 'release',
    afterwards: /^The turn has ended, because it was kicked/,
    meanwhile: ({ rival }) => rival.titleQueue.request(turn('u3')),
    instead: /^u3 is number 1 in line for pixel\..*bob kicked u3/
  },
  'pause a unit': {
    screen: 'titles',
    button: 'Pause p1',
    fill: (page, operator) => page.getByLabel('Reason').fill(`${operator}'s reason`),
    state: async (fleet) => (await pixelOf(fleet)).units[0].pauseReason,
    made: 'ann\'s reason',
    done: 'Paused p1.',
    operation: 'setPaused',
    afterwards: /^It is paused by ann: ann's reason/,
    instead: /^It is paused by bob: bob's reason\./
  },
  'resume the queue': {
    screen: 'titles',
    prepare: ({ rival }) => rival.titleQueue.pause({ reason: 'power cut' }),
    button: 'Resume the queue',
    state: async ({ rival }) => (await rival.titleQueue.list()).paused,
    made: false,
    done: 'Resumed all of queue default.',
    operation: 'setPaused',
    afterwards: /^It is not paused/,
    meanwhile: ({ rival }) => rival.titleQueue.pause({ reason: 'fire' }),
    instead: /^It is paused: fire\..*bob resumed the whole queue/
  },
  configure: {
    screen: 'titles',
    button: 'Configure pixel',
    verb: 'Save',
    fill: (page, operator) => page.getByLabel('Units').fill(`p1\np2\n${operator}-phone`),
    state: async (fleet) => (await pixelOf(fleet)).units.map(({ unit }) => unit).join(),
    made: 'ann-phone,p1,p2',
    done: 'Configured pixel.',
    operation: 'configure',
    afterwards: /^The title has the units ann-phone, p1, p2/,
    instead: /^The title has the units bob-phone, p1, p2.*bob configured pixel: added bob-phone/
  }
}

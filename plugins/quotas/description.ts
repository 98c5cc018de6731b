import type { RouteGenericInterface } from 'fastify'
import { type GuardDescription, type HeaderDescriptions, UNAVAILABLE } from '../guard/index.js'
import type { GuardSettings } from './options.js'

const TIGHTEST: HeaderDescriptions = {
  'x-ratelimit-limit': { type: 'integer', description: 'The most that the tightest limit allows.' },
  'x-ratelimit-remaining': { type: 'integer', description: 'What is left of that limit.' },
  'x-ratelimit-reset': { type: 'integer', description: 'The seconds until all of that limit is back.' }
}

const IETF: HeaderDescriptions = {
  ratelimit: { type: 'string', description: 'For each limit, what is left and the seconds until there is more.' },
  'ratelimit-policy': { type: 'string', description: 'For each limit, its size and its window in seconds.' }
}

const EXCEEDED = 'A limit is used up, or the caller is blocked.'

export function describeGuard<Route extends RouteGenericInterface> (settings: GuardSettings<Route>): GuardDescription {
  const { headers, statusCode, fallback, skipOnError, wait } = settings
  const needsStore = fallback === false && !skipOnError
  return {
    refusals: [
      { status: statusCode, code: 'QUOTA_EXCEEDED', meaning: EXCEEDED, retry: true, sets: true },
      ...needsStore ? [UNAVAILABLE.store] : [],
      ...wait > 0 ? [UNAVAILABLE.line] : []
    ],
    sets: {
      ...(headers === 'x-ratelimit' || headers === 'both') && TIGHTEST,
      ...(headers === 'ietf' || headers === 'both') && IETF
    }
  }
}

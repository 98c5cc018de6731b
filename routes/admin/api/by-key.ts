// What the routes of locks, requests and quotas have in common.
import { toKey } from '../../../core/common/keys.js'
import type { Page } from '../../../core/store/pages.js'
import { type InputCheck, onlyMembers, refuseIgnoredInput } from '../../shared/input.js'
import { asBadRequest } from '../../shared/refusals.js'

/** This comes before validation, which would turn `null` into `''` and drop nothing that it does not know. */
export function checkBody (keys: string[], ...others: string[]): InputCheck {
  return async (request) => {
    const body = onlyMembers(request, [...keys, ...others])
    for (const name of keys.filter((key) => key in body)) body[name] = toKey(body[name], name)
  }
}

/** A listing that ignored one of these would seem to have found what they name. */
export function checkSearch (...alsoUnsupported: string[]): InputCheck {
  return refuseIgnoredInput(['key', 'id', 'route', ...alsoUnsupported])
}

type Timing = Record<'tookMs' | 'now', number>

/** Gives a page of a listing as the routes send it. */
export async function timed<Item> (list: () => Promise<Page<Item>>): Promise<Page<Item> & Timing> {
  const began = performance.now()
  return { ...await asBadRequest(list()), tookMs: Math.ceil(performance.now() - began), now: Date.now() }
}

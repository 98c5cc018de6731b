import type { Static } from '@sinclair/typebox'
import { readOptions } from '../../../core/common/options.js'
import { readBudget, type Seen } from '../../../core/quotas/backend.js'
import type { Meter } from '../../../core/quotas/meter.js'
import { readBlockOptions } from '../../../core/quotas/options.js'
import { toQuotaKey } from '../../../core/quotas/quotas.js'
import { type Page, pageChecks, pageDefaults } from '../../../core/store/pages.js'
import { asBadRequest } from '../../shared/refusals.js'
import type { Action } from '../activity.js'
import type { Admin } from '../scope.js'
import { checkBody, checkSearch, timed } from './by-key.js'
import * as schemas from './console-schemas.js'

type Quota = Omit<Static<typeof schemas.AdminQuotaResponseSchema>, 'now'>

const refusals = { 409: 'The key has been reset, blocked or unblocked since `ifVersion`.' }

/**
 * A version is the end of the block and the IDs of the open windows. Only the first ID is checked. It is that of the
 * window which lasts longest, since short ones come and go.
 */
async function readQuota (meter: Meter, key: string): Promise<Quota> {
  const { windows, blockedUntil } = await meter.reader().inspect(key)
  const ids = windows.toSorted((a, b) => b.endsAt - a.endsAt).map(({ id }) => id)
  const limits = windows.sort((a, b) => a.budget < b.budget ? -1 : 1).map(({ budget, used, limit, burst, endsAt }) => {
    return { ...readBudget(budget), used, limit, burst, resetAt: endsAt }
  })
  return { key, version: `${blockedUntil ?? 0}:${ids.join()}`, blockedUntil, limits }
}

function seenIn (version: string | undefined): Seen | undefined {
  if (version === undefined) return undefined
  const [blockedUntil, windowId] = version.split(/[:,]/)
  return { blockedUntil: Number(blockedUntil), windowId: windowId || undefined }
}

/** A block has nothing to do with the counts. */
function blockSeenIn (version: string | undefined): Seen | undefined {
  return seenIn(version?.replace(/:.*/, ':'))
}

export function addQuotaRoutes (admin: Admin, meter: Meter): void {
  async function before (key: string): Promise<Action['before']> {
    const { blockedUntil, limits } = await readQuota(meter, key)
    return { blockedUntil, limits: limits.map(({ name, used }) => ({ name, used })) }
  }

  async function list (query: unknown, onlyBlocked: boolean): Promise<Page<Quota>> {
    return meter.reader().list({
      ...readOptions(query, pageChecks, pageDefaults),
      async describe (key) {
        const quota = await readQuota(meter, key)
        return quota.blockedUntil !== undefined || (!onlyBlocked && quota.limits.length > 0) ? quota : undefined
      }
    })
  }

  admin.app.get('/api/quotas', admin.route('read', {
    id: 'listQuotas', summary: 'Search the keys that have a count or a block', answer: schemas.AdminQuotasResponseSchema
  }, { querystring: schemas.AdminQuotasQuerySchema }, checkSearch('scope')), async ({ query }) => {
    const { prefix, search, cursor, limit, blocked = false } = query
    return timed(() => list({ prefix, search, cursor, limit }, blocked))
  })

  admin.app.get('/api/quota', admin.route('read', {
    id: 'getQuota', summary: 'Get the counts and the block of one key', answer: schemas.AdminQuotaResponseSchema
  }, { querystring: schemas.AdminKeyQuerySchema }), async ({ query }) => {
    return { ...await readQuota(meter, toQuotaKey(query.key)), now: Date.now() }
  })

  admin.app.post('/api/quotas/reset', admin.route('quotas:reset', {
    id: 'resetQuota', summary: 'Forget all that a key has counted', answer: schemas.AdminChangeResponseSchema, refusals
  }, { body: schemas.AdminResetBodySchema }, checkBody(['key'], 'ifVersion')), async (request) => {
    const { key, ifVersion } = request.body
    const make = (): Promise<boolean> => meter.lift('reset', key, seenIn(ifVersion))
    return { changed: await admin.change(request, { key }, { before: () => before(key), make }) }
  })

  admin.app.post('/api/quotas/block', admin.route('quotas:block', {
    id: 'blockQuota', summary: 'Refuse all uses of a key for a time', answer: schemas.AdminBlockResponseSchema, refusals
  }, { body: schemas.AdminBlockBodySchema }, checkBody(['key'], 'for', 'until', 'ifVersion')), async (request) => {
    const { key, ifVersion, for: length, until } = request.body
    const end = await asBadRequest(Promise.resolve({ for: length, until }).then(readBlockOptions))
    const seen = blockSeenIn(ifVersion)
    const make = (): Promise<number> => seen === undefined ? meter.block(key, end) : meter.blockIfSeen(key, end, seen)
    const target = { key, blocked: true, until: 'for' in end ? Date.now() + end.for : end.until }
    return { until: await admin.change(request, target, { before: () => before(key), make }) }
  })

  admin.app.post('/api/quotas/unblock', admin.route('quotas:block', {
    id: 'unblockQuota', summary: 'End a key\'s block', answer: schemas.AdminChangeResponseSchema, refusals
  }, { body: schemas.AdminResetBodySchema }, checkBody(['key'], 'ifVersion')), async (request) => {
    const { key, ifVersion } = request.body
    const make = (): Promise<boolean> => meter.lift('unblock', key, blockSeenIn(ifVersion))
    return { changed: await admin.change(request, { key, blocked: false }, { before: () => before(key), make }) }
  })
}

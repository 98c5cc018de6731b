import type { LockHolder, Locks } from '../../../core/locks/types.js'
import type { Admin } from '../scope.js'
import { checkBody, checkSearch, timed } from './by-key.js'
import * as schemas from './console-schemas.js'

export function addLockRoutes (admin: Admin, locks: Locks): void {
  admin.app.get('/api/locks', admin.route('read', {
    id: 'listLocks', summary: 'Search the locks that are held', answer: schemas.AdminLocksResponseSchema
  }, { querystring: schemas.AdminLocksQuerySchema }, checkSearch('scope')), async ({ query }) => {
    const { prefix, search, cursor, limit, heldForMs, leaders = true } = query
    const page = await timed(() => locks.list({ prefix, search, cursor, limit }))
    const isWanted = ({ since, leader }: LockHolder): boolean =>
      (leaders || !leader) && page.now - since >= (heldForMs ?? -Infinity)
    const sifts = heldForMs !== undefined || !leaders
    return { ...page, items: sifts ? page.items.filter(({ holders }) => holders.some(isWanted)) : page.items }
  })

  admin.app.get('/api/lock', admin.route('read', {
    id: 'getLock', summary: 'Get one lock', answer: schemas.AdminLockResponseSchema
  }, { querystring: schemas.AdminKeyQuerySchema }), async ({ query: { key } }) => {
    return { key, ...await locks.inspect(key), now: Date.now() }
  })

  admin.app.post('/api/locks/revoke', admin.route('locks:revoke', {
    id: 'revokeLease', summary: 'End one lease', answer: schemas.AdminChangeResponseSchema
  }, { body: schemas.AdminRevokeBodySchema }, checkBody(['key'], 'fence')), async (request) => {
    const { key, fence } = request.body
    const changed = await admin.change(request, { key, fence }, {
      async before () {
        const holder = (await locks.inspect(key)).holders.find((one) => one.fence === fence)
        return holder && { owner: holder.owner, since: holder.since }
      },
      make: () => locks.revoke(key, { fence })
    })
    return { changed }
  })
}

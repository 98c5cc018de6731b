import tap from 'tap'
import * as client from '../../client/index.js'
import * as postgres from '../../postgres/index.js'
import * as core from '../../core/index.js'
import * as suite from '../../index.js'
import { startApp } from '../support/apps.js'

const names = (value: object) => Object.keys(value).sort().join(' ')
const list = (text: string) => text.trim().split(/\s+/).sort().join(' ')

tap.test('the entry points export exactly the public names', async (t) => {
  t.equal(names(postgres), 'fromDrizzle fromKnex fromKysely fromPostgresJs fromPrisma schemaSql')
  t.equal(names(client), 'TitleClientError createTitleClient')
  t.equal(names(core), list('createCoordination createMemoryStore createRedlock errorCodes'))
  t.equal(
    names(suite),
    list(`
    default storePlugin lockPlugin redlockPlugin dedupePlugin quotaPlugin titleQueuePlugin titleRoutes titleAdminRoutes
    adminRoutes errorCodes createMemoryStore clientAddress
    RequestTitleBodySchema RequestTitleResponseSchema CheckAccessQuerySchema CheckAccessResponseSchema
    TitleEventsQuerySchema
    AbortTitleBodySchema AbortTitleResponseSchema ExtendTitleBodySchema ExtendTitleResponseSchema ErrorResponseSchema
    TurnStatusSchema WaitingStatusSchema GrantedStatusSchema NoTurnStatusSchema
    AdminTitlesQuerySchema AdminTitlesResponseSchema AdminTitleParamsSchema AdminTitleQuerySchema
    AdminTitleResponseSchema
    AdminLineQuerySchema AdminLineResponseSchema AdminKickBodySchema AdminKickResponseSchema AdminPauseResponseSchema
    AdminPauseBodySchema AdminResumeBodySchema AdminConfigureBodySchema AdminConfigureResponseSchema
    AdminHistoryQuerySchema AdminHistoryResponseSchema AdminConsumersResponseSchema
    AdminTurnsQuerySchema AdminTurnsResponseSchema AdminTurnQuerySchema AdminTurnResponseSchema
    AdminStateQuerySchema AdminStateResponseSchema AdminActionsQuerySchema AdminActionsResponseSchema
    AdminKeyQuerySchema AdminLockResponseSchema AdminQuotaResponseSchema AdminBlockBodySchema AdminBlockResponseSchema
    AdminRequestQuerySchema AdminRequestResponseSchema AdminStepsResponseSchema
    AdminInstancesResponseSchema AdminLocksQuerySchema AdminLocksResponseSchema AdminRevokeBodySchema
    AdminRequestsQuerySchema AdminRequestsResponseSchema AdminResolveBodySchema AdminForgetBodySchema
    AdminQuotasQuerySchema AdminQuotasResponseSchema AdminResetBodySchema AdminChangeResponseSchema`)
  )
})

tap.test('errorCodes has exactly the public codes', async (t) => {
  t.equal(
    names(suite.errorCodes),
    list(
      `
    INVALID_OPTION INVALID_ID STORE_UNAVAILABLE CLOSING TOO_MANY_WAITERS QUEUE_FULL TIMEOUT LOCK_BUSY
    LOCK_LOST DUPLICATE ID_REQUIRED
    ID_REUSED OUTCOME_UNKNOWN NOT_REPLAYABLE QUOTA_EXCEEDED UNKNOWN_TITLE NOT_HOLDER TOO_MANY_TURNS TURN_ENDED
    COOLDOWN CHANGED`.replace(
          /\w+/g,
          'FST_COORD_$&'
        )
    )
  )
})

/** Own and inherited, but for those of every object. */
const members = (value: object): string[] =>
  value === Object.prototype
    ? []
    : [
        ...Object.getOwnPropertyNames(value).filter((name) => name !== 'constructor'),
        ...members(Object.getPrototypeOf(value))
      ]

tap.test('leases and work have exactly their public members, however they were come by', async (t) => {
  const app = await startApp(t, { redis: false })
  const has = (value: object, expected: string) => t.equal(members(value).sort().join(' '), list(expected))
  const [lease, set] = [await app.locks.acquire('a'), await app.locks.acquire(['b', 'c'])]
  const led = await new Promise<object>((resolve) => app.locks.lead('d', resolve))
  for (const one of [
    lease,
    led,
    set.leases.get('b'),
    await app.locks.restore(lease.handle),
    await app.locks.tryAcquire('e'),
    await app.locks.run('f', (own) => own)
  ]) {
    has(one, 'key fence signal expiresAt handle protect extend release')
  }
  has(set, 'leases signal protect extend release')
  await app.dedupe.run('id', (work) => has(work, 'id signal commit key step'))
})

tap.test('the helpers have exactly their public members', async (t) => {
  const app = await startApp(t, { redis: false })
  t.equal(names(app.coordination), 'health instances kind')
  t.equal(names(app.locks), list('run acquire tryAcquire restore inspect list revoke lead guard'))
  t.equal(names(app.dedupe), list('idempotent reject share run forget list inspect resolve'))
  t.equal(names(app.quotas), list('take peek block unblock reset list guard'))
  t.equal(names(app.titleQueue), list(`
    request check release extend run watch guard list line kick pause resume configure history consume consumers`))
  const use = await app.quotas.take('key', { limit: 1, window: '1s' })
  t.equal(names(use), list('allowed remaining resetAt retryAfterMs refund settle'))
})

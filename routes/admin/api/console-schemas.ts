import { type TArray, type TObject, type TSchema, Type } from '@sinclair/typebox'
import { positiveInteger } from '../../shared/turn-schemas.js'
import { limit, now, oneOf, pauses, search, textOrNull, time, timeOf } from './parts.js'

const key = Type.String({ description: 'Exactly as it is listed.' })

const paging = {
  prefix: Type.Optional(Type.String({ maxLength: 512, description: 'What the keys or IDs start with.' })),
  search: search('the key'),
  cursor: Type.Optional(Type.String({ description: 'That of the page before.' })),
  limit
}

const place = {
  cursor: textOrNull('For the next page; null at the end.'),
  progress: Type.Number({ description: 'About how much of the store has been searched, from 0 to 1.' }),
  tookMs: Type.Number({ description: 'How long the server searched, by which a caller can pace itself.' }),
  now
}

function pageOf<Item extends TSchema> (item: Item): TObject<typeof place & { items: TArray<Item> }> {
  return Type.Object({ items: Type.Array(item), ...place }, { description: 'It may be short or empty before the end.' })
}

const work = {
  id: Type.String(),
  route: Type.Optional(Type.String({ description: 'For the ID of a guard, such as "POST /pay".' })),
  scope: Type.Optional(Type.String()),
  constraints: Type.Optional(Type.Unsafe<Record<string, string>>({
    type: 'object', additionalProperties: true, description: 'The values for the route\'s constraints, such as a host.'
  }))
}

/** The 200 of the console's `GET /api/session`. */
export const AdminSessionResponseSchema = Type.Object({
  screens: Type.Array(Type.String(), { description: 'Those beside the overview, for the plugins that the app has.' }),
  actions: Type.Array(Type.String(), { description: 'The changes that the caller may make.' }),
  steps: Type.Boolean({ description: 'Whether the app has a PostgreSQL in which work records its steps.' }),
  queues: Type.Array(Type.Object({ name: Type.String(), history: Type.Boolean() }))
}, { description: 'What there is to see, and what the caller may do.' })

/** The 200 of the console's `GET /api/instances`. */
export const AdminInstancesResponseSchema = Type.Object({
  instances: Type.Array(Type.Object({
    id: Type.String(), name: Type.String(), version: Type.String(), startedAt: time, seenAt: time
  }))
}, { description: 'The instances that have been heard from lately.' })

/** The 200 of the console's `GET /api/overview`. */
export const AdminOverviewResponseSchema = Type.Object({
  now,
  kind: oneOf('memory', 'redis'),
  health: Type.Object({ ok: Type.Boolean(), latencyMs: Type.Number(), problems: Type.Array(Type.String()) }),
  complete: Type.Boolean({ description: 'False if the instances or the queues could not be read.' }),
  ...AdminInstancesResponseSchema.properties,
  queues: Type.Array(Type.Object({
    name: Type.String(),
    pauses,
    lagging: Type.Array(Type.Object({
      name: Type.String(), pending: Type.Integer(), lastError: Type.Optional(Type.String())
    }), { description: 'The consumers that fail, or are 100 events or 30 s behind.' })
  }))
}, { description: 'The store\'s health, the instances, and what needs attention in the queues.' })

/** The query of the console's `GET /api/lock` and `GET /api/quota`. */
export const AdminKeyQuerySchema = Type.Object({ key })

/** The query of the console's `GET /api/locks`. */
export const AdminLocksQuerySchema = Type.Object({
  ...paging,
  heldForMs: Type.Optional(Type.Integer({ minimum: 0, description: 'Only locks with a holder of at least this age.' })),
  leaders: Type.Optional(Type.Boolean({ description: 'With false, the leases of lead() do not count. Default: true.' }))
})

const lock = {
  key: Type.String(),
  holders: Type.Array(Type.Object({
    fence: Type.Integer(),
    owner: textOrNull('The label that the holder gave.'),
    instance: Type.String(),
    since: time,
    expiresAt: time,
    leader: Type.Optional(Type.Boolean()),
    revoked: Type.Optional(Type.Boolean())
  })),
  waiting: Type.Integer()
}

/** The 200 of the console's `GET /api/locks`. */
export const AdminLocksResponseSchema = pageOf(Type.Object(lock))

/** The 200 of the console's `GET /api/lock`. */
export const AdminLockResponseSchema = Type.Object({ ...lock, now }, { description: 'A free lock has no holders.' })

/** The body of the console's `POST /api/locks/revoke`. */
export const AdminRevokeBodySchema = Type.Object({ key, fence: positiveInteger('That of the lease.') })

/** The query of the console's `GET /api/requests`. */
export const AdminRequestsQuerySchema = Type.Object({
  ...paging,
  search: search('the ID, the scope, the route or a constraint'),
  scope: Type.Optional(Type.String({ minLength: 1, description: 'Only the IDs of exactly this scope.' })),
  state: Type.Optional(Type.Union(oneOf('running', 'kept', 'unknown', 'failed', 'unsettled').anyOf, {
    description: 'Unsettled is unknown or failed.'
  }))
})

const standing = {
  state: oneOf('running', 'kept', 'unknown'),
  expiresAt: time,
  attempt: Type.String({ description: 'A name for the run that has the ID.' }),
  statusCode: Type.Optional(Type.Integer({ description: 'That of a kept response.' })),
  cause: Type.Optional(oneOf('timeout', 'lapsed')),
  since: Type.Optional(timeOf('Since when the outcome has been unknown or failed')),
  failed: Type.Optional(Type.Boolean({ description: 'Set for a kept throw or 5xx.' })),
  resolved: Type.Optional(Type.Boolean({ description: 'Set for an outcome that an operator has recorded.' }))
}

/** The 200 of the console's `GET /api/requests`. */
export const AdminRequestsResponseSchema = pageOf(Type.Object({ ...work, ...standing }))

/** The query of the console's `GET /api/request` and `GET /api/steps`. */
export const AdminRequestQuerySchema = Type.Object({
  ...work,
  constraints: Type.Optional(Type.String({ description: 'The values for the route\'s constraints, as JSON.' }))
})

/** The 200 of the console's `GET /api/request`. */
export const AdminRequestResponseSchema = Type.Object({
  found: Type.Optional(Type.Object(standing)), now
}, { description: 'An ID that is free has no `found`.' })

/** The 200 of the console's `GET /api/steps`. */
export const AdminStepsResponseSchema = Type.Object({
  steps: Type.Array(Type.Object({ name: Type.String(), recordedAt: time }))
}, { description: 'The first 1,000 steps, oldest first. Their values are never shown.' })

const attempt = Type.Optional(Type.String({ minLength: 1, description: 'Changes only the run that was listed so.' }))

/** The body of the console's `POST /api/requests/resolve`. */
export const AdminResolveBodySchema = Type.Object({
  ...work,
  attempt,
  response: Type.Optional(Type.Object({
    statusCode: Type.Integer({ minimum: 200, maximum: 599 }),
    headers: Type.Optional(Type.Unsafe<Record<string, string>>({ type: 'object' })),
    body: Type.Optional(Type.Unknown({ description: 'A string is sent as it is, and anything else as JSON.' }))
  }, { description: 'What duplicates get, for the ID of a guard.' })),
  value: Type.Optional(Type.Unknown({ description: 'What duplicates get, for an ID of dedupe.run.' }))
})

/** The body of the console's `POST /api/requests/forget`. */
export const AdminForgetBodySchema = Type.Object({
  ...work,
  attempt,
  only: Type.Optional(Type.Union(oneOf('unknown', 'failed').anyOf, { description: 'Default: unknown.' }))
})

/** The query of the console's `GET /api/quotas`. */
export const AdminQuotasQuerySchema = Type.Object({
  ...paging,
  blocked: Type.Optional(Type.Boolean({ description: 'With true, only the keys that are blocked.' }))
})

const quota = {
  key: Type.String(),
  version: Type.String({ description: 'For ifVersion. Further uses of the key do not invalidate it.' }),
  blockedUntil: Type.Optional(time),
  limits: Type.Array(Type.Object({
    name: textOrNull('Null for a limit without a name.'),
    algorithm: oneOf('fixed', 'sliding', 'bucket', 'calendar'),
    used: Type.Number(),
    limit: Type.Unsafe<number | null>({ type: ['number', 'null'], description: 'Null if it is not stored.' }),
    burst: Type.Optional(Type.Number({ description: 'What a bucket holds, if that is not its limit.' })),
    resetAt: time
  }))
}

/** The 200 of the console's `GET /api/quotas`. */
export const AdminQuotasResponseSchema = pageOf(Type.Object(quota))

/** The 200 of the console's `GET /api/quota`. */
export const AdminQuotaResponseSchema = Type.Object({ ...quota, now }, { description: 'An unused key has no limits.' })

/** The body of the console's `POST /api/quotas/reset` and `POST /api/quotas/unblock`. */
export const AdminResetBodySchema = Type.Object({
  key,
  ifVersion: Type.Optional(Type.String({ pattern: '^\\d{1,16}:[\\w.,]*$', description: 'The version that you saw.' }))
})

/** The body of the console's `POST /api/quotas/block`. */
export const AdminBlockBodySchema = Type.Object({
  ...AdminResetBodySchema.properties,
  for: Type.Optional(Type.Unknown({ description: 'A duration, such as "15m".' })),
  until: Type.Optional(timeOf('In place of that: when the block ends'))
})

/** The 200 of the console's `POST /api/quotas/block`. */
export const AdminBlockResponseSchema = Type.Object({
  until: time
}, { description: 'When the block ends. A longer block that the key had is not shortened.' })

/** The 200 of the console's routes that revoke, resolve, forget, reset and unblock. */
export const AdminChangeResponseSchema = Type.Object({
  changed: Type.Boolean()
}, { description: 'False if there was no such lease, outcome, count or block any more.' })

import { type TArray, type TLiteral, type TObject, type TSchema, type TUnion, Type } from '@sinclair/typebox'
import { positiveInteger } from '../../shared/turn-schemas.js'

const oneOf = <const Word extends string>(...words: Word[]): TUnion<TLiteral<Word>[]> =>
  Type.Union<TLiteral<Word>[]>(words.map((word) => Type.Literal(word)))

const time = Type.Number({ description: 'Epoch milliseconds.' })
const now = Type.Number({ description: 'The server\'s time, against which to count ages.' })
const key = Type.String({ description: 'Exactly as it is listed.' })
const state = oneOf('running', 'kept', 'unknown')

const search = {
  prefix: Type.Optional(Type.String({ maxLength: 512, description: 'What the keys or IDs start with.' })),
  cursor: Type.Optional(Type.String({ description: 'That of the page before.' })),
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: 1000, description: 'The most items. Default: 100.' }))
}

const place = {
  cursor: Type.Unsafe<string | null>({ type: ['string', 'null'], description: 'For the next page; null at the end.' }),
  progress: Type.Number({ description: 'About how much of the store has been searched, from 0 to 1.' }),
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
    pauses: Type.Array(Type.Object({
      titleId: Type.Optional(Type.String()), unit: Type.Optional(Type.String()), reason: Type.String()
    }), { description: 'The first 100. One without a title is that of the whole queue.' }),
    lagging: Type.Array(Type.Object({
      name: Type.String(), pending: Type.Integer(), lastError: Type.Optional(Type.String())
    }), { description: 'The consumers that fail, or are 100 events or 30 s behind.' })
  }))
}, { description: 'The store\'s health, the instances, and what needs attention in the queues.' })

/** The query of the console's `GET /api/locks`. */
export const AdminLocksQuerySchema = Type.Object({
  ...search,
  heldForMs: Type.Optional(Type.Integer({ minimum: 0, description: 'Only locks with a holder of at least this age.' }))
})

/** The 200 of the console's `GET /api/locks`. */
export const AdminLocksResponseSchema = pageOf(Type.Object({
  key: Type.String(),
  holders: Type.Array(Type.Object({
    fence: Type.Integer(),
    owner: Type.Unsafe<string | null>({ type: ['string', 'null'] }),
    instance: Type.String(),
    since: time,
    expiresAt: time,
    revoked: Type.Optional(Type.Boolean())
  })),
  waiting: Type.Integer()
}))

/** The body of the console's `POST /api/locks/revoke`. */
export const AdminRevokeBodySchema = Type.Object({ key, fence: positiveInteger('That of the lease.') })

/** The query of the console's `GET /api/requests`. */
export const AdminRequestsQuerySchema = Type.Object({ ...search, state: Type.Optional(state) })

/** The 200 of the console's `GET /api/requests`. */
export const AdminRequestsResponseSchema = pageOf(Type.Object({ ...work, state, expiresAt: time }))

/** The body of the console's `POST /api/requests/resolve`. */
export const AdminResolveBodySchema = Type.Object({
  ...work,
  response: Type.Optional(Type.Object({
    statusCode: Type.Integer({ minimum: 200, maximum: 599 }),
    headers: Type.Optional(Type.Unsafe<Record<string, string>>({ type: 'object' })),
    body: Type.Optional(Type.Unknown({ description: 'A string is sent as it is, and anything else as JSON.' }))
  }, { description: 'What duplicates get, for the ID of a guard.' })),
  value: Type.Optional(Type.Unknown({ description: 'What duplicates get, for an ID of dedupe.run.' }))
})

/** The body of the console's `POST /api/requests/forget`. */
export const AdminForgetBodySchema = Type.Object(work)

/** The query of the console's `GET /api/quotas`. */
export const AdminQuotasQuerySchema = Type.Object(search)

/** The 200 of the console's `GET /api/quotas`. */
export const AdminQuotasResponseSchema = pageOf(Type.Object({
  key: Type.String(),
  blockedUntil: Type.Optional(time),
  limits: Type.Array(Type.Object({
    name: Type.Unsafe<string | null>({ type: ['string', 'null'] }),
    algorithm: oneOf('fixed', 'sliding', 'bucket', 'calendar'),
    used: Type.Number(),
    limit: Type.Unsafe<number | null>({ type: ['number', 'null'], description: 'Null if it is not stored.' }),
    resetAt: time
  }))
}))

/** The body of the console's `POST /api/quotas/reset`. */
export const AdminResetBodySchema = Type.Object({ key })

/** The 200 of the console's routes that revoke, resolve, forget and reset. */
export const AdminChangeResponseSchema = Type.Object({
  changed: Type.Boolean()
}, { description: 'False if there was no such lease, unknown outcome or count any more.' })

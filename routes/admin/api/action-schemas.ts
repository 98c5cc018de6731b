import { Type } from '@sinclair/typebox'
import { CHANGES } from '../actions.js'
import { limit, now, oneOf, pause, search, textOrNull, time, timeOf } from './parts.js'

const [text, number, flag] = [Type.String(), Type.Number(), Type.Boolean()]
const units = Type.Array(text, { description: 'The first 100.' })

const target = Type.Partial(Type.Object({
  key: text,
  fence: number,
  until: timeOf('When a block was to end'),
  blocked: flag,
  id: text,
  route: text,
  scope: text,
  constraints: Type.Unsafe<Record<string, string>>({ type: 'object', additionalProperties: true }),
  attempt: text,
  statusCode: number,
  queue: text,
  titleId: text,
  userId: text,
  turnId: text,
  unit: text,
  paused: flag,
  reason: text,
  capacity: number,
  units,
  reset: flag
}), { description: 'What the change named. It never has the body or the value of a resolution.' })

const before = Type.Partial(Type.Object({
  owner: textOrNull('That of the lease.'),
  since: timeOf('When the lease was granted, or the outcome became unknown or failed'),
  state: text,
  cause: text,
  failed: flag,
  statusCode: number,
  blockedUntil: time,
  limits: Type.Array(Type.Object({ name: textOrNull('Null for a limit without a name.'), used: number })),
  unit: text,
  position: number,
  paused: flag,
  ...pause,
  capacity: number,
  units
}), { description: 'How the target stood just before. It is left out if that could not be read.' })

/** The query of the admin's `GET /actions`. */
export const AdminActionsQuerySchema = Type.Object({
  search: search('the operator, the action or the target'),
  before: Type.Optional(Type.Integer({
    minimum: 1, maximum: Number.MAX_SAFE_INTEGER, description: 'The id of a change, for the page that follows it.'
  })),
  limit
})

/** The 200 of the admin's `GET /actions`. */
export const AdminActionsResponseSchema = Type.Object({
  now,
  actions: Type.Array(Type.Object({
    id: Type.Integer(),
    at: time,
    operator: textOrNull('What the option "operator" gave, or null without it.'),
    action: oneOf(...CHANGES),
    target,
    before: Type.Optional(before),
    changeId: Type.Optional(Type.String({ description: 'The request\'s header x-change-id.' })),
    unconfirmed: Type.Optional(Type.Boolean({ description: 'The store did not answer, so it may not have been made.' }))
  }))
}, { description: 'The changes that operators have made, newest first. The last 1,000 are kept.' })

import { Type } from '@sinclair/typebox'
import { endReasons, positiveInteger, turnInBody, turnInQuery, turnToEnd } from '../shared/turn-schemas.js'

/** The body of `POST /request-title`, to which the `data` option adds its schema. */
export const RequestTitleBodySchema = Type.Object({
  ...turnInBody,
  working: Type.Optional(Type.Boolean({
    description: 'The holder runs work that takes a moment to stop, and will release with the fence once it has.'
  })),
  sinceFirstTryMs: Type.Optional(Type.Integer({
    minimum: 0,
    description: 'For a retry: the time since the first try. A turn that was kicked or failed in that time stays ended.'
  }))
})

/** The query of `GET /check-access`. */
export const CheckAccessQuerySchema = Type.Object({
  ...turnInQuery,
  wait: Type.Optional(Type.String({
    description: 'Holds the answer back while the turn is waiting, for this long at most: milliseconds, or a duration '
      + 'such as 20s.'
  }))
})

/** The query of `GET /title-events`. */
export const TitleEventsQuerySchema = Type.Omit(CheckAccessQuerySchema, ['wait'])

/** The body of `POST /abort-title`. */
export const AbortTitleBodySchema = Type.Object(turnToEnd)

/** The body of `POST /extend-title`. */
export const ExtendTitleBodySchema = Type.Object({
  ...turnInBody,
  fence: Type.Optional(positiveInteger('Extends only the grant with this fence.')),
  expiresAt: Type.Optional(positiveInteger(
    'The end of the hold, as last seen. A hold that ends later is not extended, so a retry adds nothing.'
  ))
})

const ids = { titleId: Type.String(), turnId: Type.Optional(Type.String({ description: 'As it was sent.' })) }

/** A turn that is in line. */
export const WaitingStatusSchema = Type.Object({
  status: Type.Literal('waiting'),
  ...ids,
  currentHolder: Type.Unsafe<string | null>({
    type: ['string', 'null'],
    description: 'Null when nobody holds the title, or holders are not shown.'
  }),
  position: Type.Integer({ description: 'Starts at 1. Counts preparing turns, but not holders.' }),
  preparing: Type.Boolean({ description: 'Whether this turn\'s task is running.' }),
  estimatedWaitMs: Type.Number({ description: 'Until the grant, if every holder uses the whole hold.' }),
  heldUpBy: Type.Optional(Type.Union([Type.Literal('pause'), Type.Literal('no-unit'), Type.Literal('no-worker')], {
    description: 'Why the line cannot move. The estimate means nothing then.'
  }))
}, { title: 'Waiting' })

/** A turn whose user holds the title. */
export const GrantedStatusSchema = Type.Object({
  status: Type.Literal('granted'),
  ...ids,
  unit: Type.Optional(Type.String({ description: 'Which of the title\'s units this turn has.' })),
  fence: Type.Integer({ description: 'Greater than that of every earlier grant of this title.' }),
  expiresAt: Type.Number({ description: 'When the hold ends, in epoch milliseconds.' }),
  remainingMs: Type.Number(),
  idleTimeoutMs: Type.Optional(Type.Number({ description: 'The hold ends unless the user checks this often.' })),
  stopTimeoutMs: Type.Optional(Type.Number({
    description: 'How long the title waits, after a working holder\'s hold, for a release with the fence.'
  }))
}, { title: 'Granted', description: 'The user holds the title.' })

/** A turn that has ended, or never began. */
export const NoTurnStatusSchema = Type.Object({
  status: Type.Literal('none'),
  ...ids,
  reason: Type.Union([Type.Literal('not-requested'), ...endReasons], {
    description: 'Why the turn ended, which is remembered for 10 minutes.'
  })
}, { title: 'No turn' })

/** Any `TurnStatus`. */
export const TurnStatusSchema = Type.Union([WaitingStatusSchema, GrantedStatusSchema, NoTurnStatusSchema])

/** The 202 of `POST /request-title`. */
export const RequestTitleResponseSchema = Type.Object({
  status: Type.Literal('queued'),
  message: Type.String(),
  turn: TurnStatusSchema
}, { description: 'The user has a turn, which may have been granted already.' })

/** The 200 of `GET /check-access`. */
export const CheckAccessResponseSchema = Type.Union([
  Type.Object({
    ...WaitingStatusSchema.properties,
    pollAfterMs: Type.Number({ description: 'When to ask again, for a client that does not use wait.' })
  }, { title: 'Waiting' }),
  GrantedStatusSchema,
  NoTurnStatusSchema
], { description: 'The status of the turn.' })

/** The 200 of `POST /abort-title`. */
export const AbortTitleResponseSchema = Type.Object({
  status: Type.Union([Type.Literal('released'), Type.Literal('cancelled'), Type.Literal('none')]),
  ...ids,
  message: Type.String()
}, { description: 'The hold was released, the turn left the line, or there was nothing to end.' })

/** The 200 of `POST /extend-title`. */
export const ExtendTitleResponseSchema = GrantedStatusSchema

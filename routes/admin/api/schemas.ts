import { Type } from '@sinclair/typebox'
import { endReasons, idInBody, idInQuery, turnToEnd } from '../../shared/turn-schemas.js'

const titleId = Type.String({ minLength: 1, description: 'The title.' })

const paging = {
  offset: Type.Optional(Type.Integer({ minimum: 0, maximum: 2 ** 31, description: 'How many to skip. Default: 0.' })),
  limit: Type.Optional(Type.Integer({
    minimum: 1,
    maximum: 1000,
    description: 'How many to give at most. Default: 100.'
  }))
}

const owner = { userId: Type.String(), turnId: Type.Optional(Type.String()) }
const unit = Type.Optional(Type.String())
const unitStates = (['free', 'preparing', 'held', 'stopping', 'dirty', 'cleaning'] as const)
  .map((state) => Type.Literal(state))
const pauseReason = Type.Optional(Type.String({ description: 'As an operator gave it, or how a task failed.' }))

const line = Type.Array(Type.Object({
  ...owner,
  priority: Type.Optional(Type.Integer({ description: 'Unset for 0.' })),
  position: Type.Integer({ description: 'Starts at 1.' }),
  requestedAt: Type.Number({ description: 'Epoch milliseconds.' })
}), { description: 'A part of the line, in order.' })

/** The query of the admin's `GET /titles`. */
export const AdminTitlesQuerySchema = Type.Object({
  search: Type.Optional(Type.String({
    maxLength: 512,
    description: 'Only titles that contain this text, whatever its letter case.'
  })),
  ...paging,
  line: Type.Optional(Type.Integer({
    minimum: 0,
    maximum: 10,
    description: 'How many turns to give from the front of each line. Default: 0.'
  }))
})

/** The path of the admin's `GET /titles/:titleId`. */
export const AdminTitleParamsSchema = Type.Object({ titleId })

/** The query of the admin's `GET /titles/:titleId`, which pages through the line. */
export const AdminTitleQuerySchema = Type.Object(paging)

/** The query of the admin's `GET /line`. */
export const AdminLineQuerySchema = Type.Object({ titleId, ...paging })

/** The body of the admin's `POST /kick`. */
export const AdminKickBodySchema = Type.Object(turnToEnd)

/** The body of the admin's `POST /resume`. With neither member it is for the whole queue. */
export const AdminResumeBodySchema = Type.Object({
  titleId: Type.Optional(idInBody('Only this title.')),
  unit: Type.Optional(idInBody('Only this unit.'))
})

/** The body of the admin's `POST /pause`. */
export const AdminPauseBodySchema = Type.Object({
  ...AdminResumeBodySchema.properties,
  reason: Type.Optional(Type.String({ maxLength: 500, description: 'Shown to operators.' }))
})

/** The body of the admin's `POST /configure`. */
export const AdminConfigureBodySchema = Type.Object({
  titleId: idInBody('The title.'),
  capacity: Type.Optional(Type.Integer({ minimum: 1, description: 'Holders at once.' })),
  units: Type.Optional(Type.Array(idInBody('A unit.'), { maxItems: 1000 })),
  reset: Type.Optional(Type.Boolean({ description: 'In place of both: go by the queue\'s options again.' }))
})

/** The query of the admin's `GET /history`. */
export const AdminHistoryQuerySchema = Type.Object({
  titleId: Type.Optional(idInQuery('Only this title.')),
  userId: Type.Optional(idInQuery('Only this user.')),
  before: Type.Optional(Type.String({ description: 'The id of an event, for the page that follows it.' })),
  limit: paging.limit
})

/** The query of the admin's `GET /turns`. */
export const AdminTurnsQuerySchema = Type.Object({ userId: idInQuery('The user.') })

/** The 200 of the admin's `GET /turns`. */
export const AdminTurnsResponseSchema = Type.Object({
  turns: Type.Array(Type.Object({
    ...owner,
    titleId: Type.String(),
    unit,
    fence: Type.Optional(Type.Integer({ description: 'Set for a holder.' })),
    position: Type.Optional(Type.Integer({ description: 'Set for a turn that is in line.' }))
  }))
}, { description: 'The user\'s turns, by title, and 100 at most.' })

/** The 200 of the admin's `GET /titles/:titleId`. */
export const AdminTitleResponseSchema = Type.Object({
  titleId: Type.String(),
  holders: Type.Array(Type.Object({
    ...owner,
    unit,
    fence: Type.Integer(),
    expiresAt: Type.Number({ description: 'When the hold ends, in epoch milliseconds.' }),
    remainingMs: Type.Number()
  }), { description: 'The hold that ends first comes first.' }),
  preparing: Type.Array(Type.String(), { description: 'The users whose task is running.' }),
  waiting: Type.Integer({ description: 'The length of the line, preparing turns included.' }),
  cleanups: Type.Optional(Type.Integer({ description: 'How many seats have not been cleaned yet.' })),
  capacity: Type.Optional(Type.Integer({ description: 'Set where configure or the units in service decide it.' })),
  units: Type.Optional(Type.Array(Type.Object({
    unit: Type.String(),
    state: Type.Union(unitStates),
    paused: Type.Boolean(),
    pauseReason,
    removed: Type.Optional(Type.Boolean({ description: 'It has left the title, but is still in use.' }))
  }))),
  paused: Type.Optional(Type.Boolean({ description: 'Set while this title is paused by itself.' })),
  pauseReason,
  retired: Type.Optional(Type.Boolean({ description: 'It has left the options, and goes with its last turn.' })),
  line
}, { description: 'A title with its holders, its running tasks and its line.' })

/** The 200 of the admin's `GET /titles`. */
export const AdminTitlesResponseSchema = Type.Object({
  paused: Type.Boolean(),
  pauseReason,
  totals: Type.Object({
    titles: Type.Integer(),
    holders: Type.Integer(),
    preparing: Type.Integer(),
    waiting: Type.Integer()
  }, { description: 'Of the whole queue, whatever the query.' }),
  tasks: Type.Array(Type.Object({
    userId: Type.String(),
    titleId: Type.String()
  }), { description: 'The running tasks of the whole queue.' }),
  matches: Type.Integer({ description: 'How many titles match the search.' }),
  titles: Type.Array(AdminTitleResponseSchema)
}, { description: 'A page of the titles, sorted by ID.' })

/** The 200 of the admin's `GET /line`. */
export const AdminLineResponseSchema = Type.Object({ line }, { description: 'A page of one title\'s line.' })

/** The 200 of the admin's `POST /kick`. */
export const AdminKickResponseSchema = Type.Object({
  status: Type.Union([Type.Literal('released'), Type.Literal('cancelled'), Type.Literal('none')])
}, { description: 'A hold was ended, a turn left the line, or there was nothing to end.' })

/** The 200 of the admin's `POST /pause` and `POST /resume`. */
export const AdminPauseResponseSchema = Type.Object({
  paused: Type.Boolean()
}, { description: 'Whether what was named is now paused.' })

/** The 200 of the admin's `POST /configure`. */
export const AdminConfigureResponseSchema = Type.Object({
  configured: Type.Boolean()
}, { description: 'Whether the title now has settings that win over the options.' })

/** The 200 of the admin's `GET /history`. */
export const AdminHistoryResponseSchema = Type.Object({
  events: Type.Array(Type.Object({
    id: Type.String(),
    at: Type.Number({ description: 'Epoch milliseconds.' }),
    type: Type.Union([Type.Literal('queued'), Type.Literal('granted'), Type.Literal('ended')]),
    ...owner,
    titleId: Type.String(),
    unit,
    fence: Type.Optional(Type.Integer()),
    expiresAt: Type.Optional(Type.Number()),
    grantedAt: Type.Optional(Type.Number()),
    reason: Type.Optional(Type.Union(endReasons))
  }))
}, { description: 'The events, newest first, without their data.' })

/** The 200 of the admin's `GET /consumers`. */
export const AdminConsumersResponseSchema = Type.Object({
  consumers: Type.Array(Type.Object({
    name: Type.String(),
    pending: Type.Integer({ description: 'The events that it has yet to handle.' }),
    lastError: Type.Optional(Type.String())
  }))
}, { description: 'The consumers, sorted by name.' })

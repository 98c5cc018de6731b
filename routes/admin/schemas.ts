import { Type } from '@sinclair/typebox'
import { turnToEnd } from '../turn-schemas.js'

const titleId = Type.String({ minLength: 1, description: 'The title.' })

const paging = {
  offset: Type.Optional(Type.Integer({ minimum: 0, maximum: 2 ** 31, description: 'How many to skip. Default: 0.' })),
  limit: Type.Optional(Type.Integer({
    minimum: 1,
    maximum: 1000,
    description: 'How many to give at most. Default: 100.'
  }))
}

const line = Type.Array(Type.Object({
  userId: Type.String(),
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

/** The 200 of the admin's `GET /titles/:titleId`. */
export const AdminTitleResponseSchema = Type.Object({
  titleId: Type.String(),
  holders: Type.Array(Type.Object({
    userId: Type.String(),
    fence: Type.Integer(),
    expiresAt: Type.Number({ description: 'When the hold ends, in epoch milliseconds.' }),
    remainingMs: Type.Number()
  }), { description: 'The hold that ends first comes first.' }),
  preparing: Type.Array(Type.String(), { description: 'The users whose task is running.' }),
  waiting: Type.Integer({ description: 'The length of the line, preparing turns included.' }),
  line
}, { description: 'A title with its holders, its running tasks and its line.' })

/** The 200 of the admin's `GET /titles`. */
export const AdminTitlesResponseSchema = Type.Object({
  paused: Type.Boolean(),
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
}, { description: 'Whether the queue is now paused.' })

import { Type } from '@sinclair/typebox'
import { endReasons, idInBody, idInQuery, turnInQuery, turnToEnd } from '../../shared/turn-schemas.js'
import { limit, oneOf, pause, pauses, search, time, timeOf } from './parts.js'

const titleId = Type.String({ minLength: 1, description: 'The title.' })

const paging = {
  offset: Type.Optional(Type.Integer({ minimum: 0, maximum: 2 ** 31, description: 'How many to skip. Default: 0.' })),
  limit
}

const owner = { userId: Type.String(), turnId: Type.Optional(Type.String()) }
const unit = Type.Optional(Type.String())
const version = Type.Integer({ description: 'For ifVersion. It changes with settings and pauses, and not with turns.' })
const ifVersion = Type.Optional(Type.Integer({
  minimum: 0,
  maximum: Number.MAX_SAFE_INTEGER,
  description: 'The version that you saw: that of the title, or for the whole queue that of the listing.'
}))
const queuePause = { version, paused: Type.Boolean(), ...pause }

const line = Type.Array(Type.Object({
  ...owner,
  priority: Type.Optional(Type.Integer({ description: 'Unset for 0.' })),
  position: Type.Integer({ description: 'Starts at 1.' }),
  requestedAt: time
}), { description: 'A part of the line, in order.' })

/** The query of the admin's `GET /titles`. */
export const AdminTitlesQuerySchema = Type.Object({
  search: search('the title or one of its units'),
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
export const AdminKickBodySchema = Type.Object({
  ...turnToEnd,
  requestedAt: Type.Optional(timeOf('In place of a fence: ends only the turn that is still in line since then'))
})

/** The body of the admin's `POST /resume`. With neither member it is for the whole queue. */
export const AdminResumeBodySchema = Type.Object({
  titleId: Type.Optional(idInBody('Only this title.')),
  unit: Type.Optional(idInBody('Only this unit.')),
  ifVersion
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
  reset: Type.Optional(Type.Boolean({ description: 'In place of both: go by the queue\'s options again.' })),
  ifVersion
})

/** The query of the admin's `GET /history`. */
export const AdminHistoryQuerySchema = Type.Object({
  titleId: Type.Optional(idInQuery('Only this title.')),
  userId: Type.Optional(idInQuery('Only this user.')),
  before: Type.Optional(Type.String({ description: 'The id of an event, for the page that follows it.' })),
  limit
})

/** The query of the admin's `GET /turns`. */
export const AdminTurnsQuerySchema = Type.Object({ userId: idInQuery('The user.'), offset: paging.offset })

const turn = Type.Object({
  ...owner,
  titleId: Type.String(),
  unit,
  fence: Type.Optional(Type.Integer({ description: 'Set for a holder.' })),
  position: Type.Optional(Type.Integer({ description: 'Set for a turn that is in line.' })),
  requestedAt: Type.Optional(timeOf('When a turn that is in line was requested'))
})

/** The 200 of the admin's `GET /turns`. */
export const AdminTurnsResponseSchema = Type.Object({
  turns: Type.Array(turn),
  total: Type.Integer()
}, { description: 'Up to 100 of the user\'s turns, and how many the user has.' })

/** The query of the admin's `GET /turn`. */
export const AdminTurnQuerySchema = Type.Object(turnInQuery)

/** The 200 of the admin's `GET /turn`. */
export const AdminTurnResponseSchema = Type.Object({
  turn: Type.Optional(turn),
  reason: Type.Optional(Type.Union(endReasons))
}, { description: 'The turn, or else why the last one ended, if that was in the last ten minutes.' })

/** The 200 of the admin's `GET /titles/:titleId`. */
export const AdminTitleResponseSchema = Type.Object({
  titleId: Type.String(),
  version,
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
  configured: Type.Optional(Type.Object({
    capacity: Type.Optional(Type.Integer()),
    units: Type.Optional(Type.Boolean())
  }, { description: 'What configure has stored, which wins over the options.' })),
  units: Type.Optional(Type.Array(Type.Object({
    unit: Type.String(),
    state: oneOf('free', 'preparing', 'held', 'stopping', 'dirty', 'cleaning'),
    paused: Type.Boolean(),
    ...pause,
    removed: Type.Optional(Type.Boolean({ description: 'It has left the title, but is still in use.' }))
  }))),
  paused: Type.Optional(Type.Boolean({ description: 'Set while this title is paused by itself.' })),
  ...pause,
  retired: Type.Optional(Type.Boolean({ description: 'It has left the options, and goes with its last turn.' })),
  line
}, { description: 'A title with its holders, its running tasks and its line.' })

/** The 200 of the admin's `GET /titles`. */
export const AdminTitlesResponseSchema = Type.Object({
  ...queuePause,
  pauses,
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

/** The query of the admin's `GET /state`. */
export const AdminStateQuerySchema = Type.Object({ titleId: Type.Optional(titleId), ...paging })

/** The 200 of the admin's `GET /state`. */
export const AdminStateResponseSchema = Type.Object({
  ...queuePause,
  title: Type.Optional(AdminTitleResponseSchema)
}, { description: 'The pause of the whole queue, and the title that was asked for with a page of its line.' })

/** The 200 of the admin's `GET /line`. */
export const AdminLineResponseSchema = Type.Object({ line }, { description: 'A page of one title\'s line.' })

/** The 200 of the admin's `POST /kick`. */
export const AdminKickResponseSchema = Type.Object({
  status: oneOf('released', 'cancelled', 'none')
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
    at: time,
    type: oneOf('queued', 'granted', 'ended'),
    ...owner,
    titleId: Type.String(),
    unit,
    fence: Type.Optional(Type.Integer()),
    expiresAt: Type.Optional(Type.Number()),
    grantedAt: Type.Optional(Type.Number()),
    reason: Type.Optional(Type.Union(endReasons))
  })),
  changes: Type.Array(Type.Object({
    id: Type.String({ description: 'It sorts among the IDs of the events.' }),
    at: time,
    type: oneOf('paused', 'resumed', 'configured', 'reset'),
    titleId: Type.Optional(Type.String({ description: 'Unset for the whole queue.' })),
    unit,
    reason: Type.Optional(Type.String()),
    by: pause.pausedBy,
    capacity: Type.Optional(Type.Integer()),
    units: Type.Optional(Type.Integer({ description: 'How many units the title was given.' }))
  }), { description: 'Up to `limit` changes of pauses and settings, newest first. A user\'s history has none.' })
}, { description: 'The events, newest first, without their data.' })

/** The 200 of the admin's `GET /consumers`. */
export const AdminConsumersResponseSchema = Type.Object({
  consumers: Type.Array(Type.Object({
    name: Type.String(),
    pending: Type.Integer({ description: 'The events that it has yet to handle.' }),
    lastError: Type.Optional(Type.String())
  }))
}, { description: 'The consumers, sorted by name.' })

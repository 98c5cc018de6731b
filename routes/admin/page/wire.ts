// What goes between the page and its routes. Only types come from the server's code.
import type { Static, TSchema } from '@sinclair/typebox'
import type * as actions from '../api/action-schemas.js'
import type * as keys from '../api/console-schemas.js'
import type * as queues from '../api/schemas.js'

interface Route<Input, Answer> {
  input: Input
  answer: Answer
}

type Of<Input extends TSchema, Answer extends TSchema> = Route<Static<Input>, Static<Answer>>
type Without<Answer extends TSchema> = Route<Record<string, never>, Static<Answer>>

/** The routes that read, by their path from the API's root or from a queue's. */
export interface Reads {
  session: Without<typeof keys.AdminSessionResponseSchema>
  overview: Without<typeof keys.AdminOverviewResponseSchema>
  instances: Without<typeof keys.AdminInstancesResponseSchema>
  actions: Of<typeof actions.AdminActionsQuerySchema, typeof actions.AdminActionsResponseSchema>
  locks: Of<typeof keys.AdminLocksQuerySchema, typeof keys.AdminLocksResponseSchema>
  lock: Of<typeof keys.AdminKeyQuerySchema, typeof keys.AdminLockResponseSchema>
  requests: Of<typeof keys.AdminRequestsQuerySchema, typeof keys.AdminRequestsResponseSchema>
  request: Of<typeof keys.AdminRequestQuerySchema, typeof keys.AdminRequestResponseSchema>
  steps: Of<typeof keys.AdminRequestQuerySchema, typeof keys.AdminStepsResponseSchema>
  quotas: Of<typeof keys.AdminQuotasQuerySchema, typeof keys.AdminQuotasResponseSchema>
  quota: Of<typeof keys.AdminKeyQuerySchema, typeof keys.AdminQuotaResponseSchema>
  titles: Of<typeof queues.AdminTitlesQuerySchema, typeof queues.AdminTitlesResponseSchema>
  state: Of<typeof queues.AdminStateQuerySchema, typeof queues.AdminStateResponseSchema>
  line: Of<typeof queues.AdminLineQuerySchema, typeof queues.AdminLineResponseSchema>
  turns: Of<typeof queues.AdminTurnsQuerySchema, typeof queues.AdminTurnsResponseSchema>
  turn: Of<typeof queues.AdminTurnQuerySchema, typeof queues.AdminTurnResponseSchema>
  history: Of<typeof queues.AdminHistoryQuerySchema, typeof queues.AdminHistoryResponseSchema>
  consumers: Without<typeof queues.AdminConsumersResponseSchema>
}

/** The routes that change something, with their bodies. */
interface Bodies {
  'locks/revoke': typeof keys.AdminRevokeBodySchema
  'requests/resolve': typeof keys.AdminResolveBodySchema
  'requests/forget': typeof keys.AdminForgetBodySchema
  'quotas/reset': typeof keys.AdminResetBodySchema
  'quotas/block': typeof keys.AdminBlockBodySchema
  'quotas/unblock': typeof keys.AdminResetBodySchema
  kick: typeof queues.AdminKickBodySchema
  pause: typeof queues.AdminPauseBodySchema
  resume: typeof queues.AdminResumeBodySchema
  configure: typeof queues.AdminConfigureBodySchema
}

/** A request for a change. `queue` is set for the routes of a queue. */
export type Order = { [Path in keyof Bodies]: { path: Path, queue?: string, body: Static<Bodies[Path]> } }[keyof Bodies]

/** The members by which the routes say that there was nothing to change. */
export type Receipt
  = Partial<Static<typeof keys.AdminChangeResponseSchema> & Static<typeof queues.AdminKickResponseSchema>>

export type Query<Path extends keyof Reads> = Reads[Path]['input']
export type Answer<Path extends keyof Reads> = Reads[Path]['answer']

export type Session = Answer<'session'>
export type Queue = Session['queues'][number]
export type RecordedAction = Answer<'actions'>['actions'][number]
export type Lock = Answer<'locks'>['items'][number]
export type Request = Answer<'requests'>['items'][number]
export type Quota = Answer<'quotas'>['items'][number]
export type Title = Answer<'titles'>['titles'][number]
export type Unit = NonNullable<Title['units']>[number]
export type Pause = Answer<'titles'>['pauses'][number]
export type Turn = Answer<'turns'>['turns'][number]

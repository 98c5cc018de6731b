import type { FastifyRequest } from 'fastify'
import type { Queue } from '../../../core/title-queue/queue.js'
import { refuseIgnoredInput } from '../../shared/input.js'
import { asBadRequest } from '../../shared/refusals.js'
import type { Admin } from '../scope.js'
import * as schemas from './schemas.js'
import { titlesPage, withLine } from './title-listing.js'

export type QueueOf = (request: FastifyRequest) => Queue

export const UNKNOWN_TITLE = { 404: 'The title is not known.' }

/** Adds the routes that read a queue, under `path`. */
export function addQueueRoutes (admin: Admin, path: string, queueOf: QueueOf): void {
  admin.app.get(`${path}/titles`, admin.route('read', {
    id: 'listTitles', summary: 'List the titles with their holders', answer: schemas.AdminTitlesResponseSchema
  }, { querystring: schemas.AdminTitlesQuerySchema }, refuseIgnoredInput(['titleId', 'userId'])), async (request) => {
    return titlesPage(queueOf(request).controls, request.query)
  })

  // This takes the title in the query, because not every ID fits in a path: the router limits a parameter's length,
  // and clients resolve "..".
  admin.app.get(`${path}/line`, admin.route('read', {
    id: 'getTitleLine',
    summary: 'Get a page of a title\'s line',
    answer: schemas.AdminLineResponseSchema,
    refusals: UNKNOWN_TITLE
  }, { querystring: schemas.AdminLineQuerySchema }, refuseIgnoredInput(['userId'])), async (request) => {
    const { titleId, offset, limit } = request.query
    return { line: await queueOf(request).controls.line(titleId, { offset, limit }) }
  })

  admin.app.get(`${path}/turns`, admin.route('read', {
    id: 'listTurnsOfUser', summary: 'Find a user\'s turns', answer: schemas.AdminTurnsResponseSchema
  }, { querystring: schemas.AdminTurnsQuerySchema }, refuseIgnoredInput(['titleId', 'turnId'])), async (request) => {
    return queueOf(request).controls.turnsOf(request.query.userId, request.query.offset ?? 0)
  })

  admin.app.get(`${path}/turn`, admin.route('read', {
    id: 'getTurn', summary: 'Get one turn, without keeping it alive', answer: schemas.AdminTurnResponseSchema
  }, { querystring: schemas.AdminTurnQuerySchema }), async (request) => {
    const { userId, titleId, turnId } = request.query
    return queueOf(request).controls.turnOf({ userId, titleId, turnId })
  })

  admin.app.get(`${path}/state`, admin.route('read', {
    id: 'getQueueState',
    summary: 'Get the queue\'s pause, and one title even if it is idle',
    answer: schemas.AdminStateResponseSchema,
    refusals: UNKNOWN_TITLE
  }, { querystring: schemas.AdminStateQuerySchema }, refuseIgnoredInput(['userId', 'unit'])), async (request) => {
    const [{ controls }, { titleId, offset, limit }] = [queueOf(request), request.query]
    const title = titleId === undefined ? undefined : await controls.summary(titleId)
    return { ...await controls.queuePause(), title: title && await withLine(controls, title, { offset, limit }) }
  })

  const notFiltered = refuseIgnoredInput(['turnId', 'unit', 'offset'])
  admin.app.get(`${path}/history`, admin.route('read', {
    id: 'getTitleHistory',
    summary: 'List the events, newest first',
    answer: schemas.AdminHistoryResponseSchema,
    refusals: UNKNOWN_TITLE
  }, { querystring: schemas.AdminHistoryQuerySchema }, notFiltered), async (request) => {
    const { titleId, userId, before, limit } = request.query
    const [{ controls }, query] = [queueOf(request), { titleId, userId, before, limit }]
    const [events, changes] = await asBadRequest(Promise.all([controls.history(query), controls.notes(query)]))
    return { events: events.map(({ data, ...event }) => event), changes }
  })

  admin.app.get(`${path}/consumers`, admin.route('read', {
    id: 'listTitleConsumers',
    summary: 'List the consumers of events',
    answer: schemas.AdminConsumersResponseSchema,
    refusals: { 400: 'The queue keeps no history.' }
  }, {}), async (request) => ({ consumers: await asBadRequest(queueOf(request).controls.consumers()) }))
}

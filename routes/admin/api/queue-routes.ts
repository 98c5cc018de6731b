import type { FastifyRequest } from 'fastify'
import type { Queue } from '../../../core/title-queue/queue.js'
import { refuseIgnoredInput } from '../../shared/input.js'
import { asBadRequest } from '../../shared/refusals.js'
import type { Admin } from '../scope.js'
import * as schemas from './schemas.js'
import { titlesPage } from './title-listing.js'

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
    return { turns: await queueOf(request).controls.turnsOf(request.query.userId) }
  })

  const notFiltered = refuseIgnoredInput(['turnId', 'unit', 'offset'])
  admin.app.get(`${path}/history`, admin.route('read', {
    id: 'getTitleHistory',
    summary: 'List the events, newest first',
    answer: schemas.AdminHistoryResponseSchema,
    refusals: UNKNOWN_TITLE
  }, { querystring: schemas.AdminHistoryQuerySchema }, notFiltered), async (request) => {
    const { titleId, userId, before, limit } = request.query
    const events = await asBadRequest(queueOf(request).controls.history({ titleId, userId, before, limit }))
    return { events: events.map(({ data, ...event }) => event) }
  })

  admin.app.get(`${path}/consumers`, admin.route('read', {
    id: 'listTitleConsumers',
    summary: 'List the consumers of events',
    answer: schemas.AdminConsumersResponseSchema,
    refusals: { 400: 'The queue keeps no history.' }
  }, {}), async (request) => ({ consumers: await asBadRequest(queueOf(request).controls.consumers()) }))
}

import type { FastifyRequest } from 'fastify'
import { describe } from '../../../core/common/errors.js'
import { toId } from '../../../core/title-queue/input/ids.js'
import type { ResumeOptions } from '../../../core/title-queue/types.js'
import {
  checkTurnInput, type InputCheck, onlyMembers, refuseIgnoredInput, refuseMisspeltTurnId
} from '../../shared/input.js'
import { queryInUrl } from '../../shared/parsers.js'
import { httpError } from '../../shared/refusals.js'
import type { Admin } from '../scope.js'
import { type QueueOf, UNKNOWN_TITLE as refusals } from './queue-routes.js'
import * as schemas from './schemas.js'

const TARGETS = ['titleId', 'unit']

/** A query can also carry the app's credentials under any name, so only names for a part of the queue are refused. */
const PART_OF_QUEUE = /^((title|unit|queue|turn)(s|[_-]?(id|name)s?)?|(user[_-]?)?ids?|fence)(\[.*)?$/i

/** Refuses a pause or resume that would act on more than its sender may have meant. */
const checkPause: InputCheck = async (request) => {
  const body = onlyMembers(request, [...TARGETS, 'reason'])
  const inQuery = Object.keys(queryInUrl(request)).find((name) => PART_OF_QUEUE.test(name))
  if (inQuery !== undefined) throw httpError(400, `${describe(inQuery)} is not accepted in the query.`)
  for (const name of TARGETS) if (name in body) body[name] = toId(body[name], name)
  if (body.reason === null) delete body.reason
}

/** This comes before validation, which would turn `null` into 0 or `''`, and one unit into a list. */
const checkConfiguration: InputCheck = async (request) => {
  const body = onlyMembers(request, ['titleId', 'capacity', 'units', 'reset'])
  body.titleId = toId(body.titleId, 'titleId')
  if (Array.isArray(body.units)) body.units = body.units.map((unit) => toId(unit, 'A unit'))
  else if (body.units !== undefined) throw httpError(400, 'units must be an array.')
  if ((body.reset === true) === ((body.capacity ?? body.units) !== undefined)) {
    throw httpError(400, 'The body must have a capacity or units, or else reset: true.')
  }
}

/** Adds the routes that change a queue, under `path`. */
export function addSteeringRoutes (admin: Admin, path: string, queueOf: QueueOf): void {
  const checkTurn: InputCheck = async (request) => {
    refuseMisspeltTurnId(request)
    checkTurnInput(request, { userOptional: false })
  }
  const change = <T>(request: FastifyRequest, target: object, call: Promise<T>): Promise<T> =>
    admin.change(request, { queue: queueOf(request).name, ...target }, call)

  admin.app.post(`${path}/kick`, admin.route('titles:kick', {
    id: 'kickTurn',
    summary: 'End a user\'s hold, or take them out of the line',
    answer: schemas.AdminKickResponseSchema,
    refusals
  }, { body: schemas.AdminKickBodySchema }, checkTurn, refuseIgnoredInput()), async (request) => {
    const { userId, titleId, turnId, fence } = request.body
    const turn = { userId, titleId, turnId, fence }
    return { status: await change(request, turn, queueOf(request).face.kick(turn)) }
  })

  admin.app.post(`${path}/pause`, admin.route('titles:pause', {
    id: 'pauseTitleQueue',
    summary: 'Pause the queue, a title or a unit',
    description: 'Nobody new gets it until it is resumed. Holds go on, and a running task still ends in its grant.',
    answer: schemas.AdminPauseResponseSchema,
    refusals
  }, { body: schemas.AdminPauseBodySchema }, checkPause), async (request) => {
    const pause = { ...targetOf(request.body), reason: request.body.reason }
    await change(request, { ...pause, paused: true }, queueOf(request).controls.pause(pause))
    return { paused: true }
  })

  admin.app.post(`${path}/resume`, admin.route('titles:pause', {
    id: 'resumeTitleQueue',
    summary: 'Resume the queue, a title or a unit',
    answer: schemas.AdminPauseResponseSchema,
    refusals
  }, { body: schemas.AdminResumeBodySchema }, checkPause), async (request) => {
    const target = targetOf(request.body)
    await change(request, { ...target, paused: false }, queueOf(request).controls.resume(target))
    return { paused: false }
  })

  admin.app.post(`${path}/configure`, admin.route('titles:configure', {
    id: 'configureTitle',
    summary: 'Set a title\'s capacity or units',
    answer: schemas.AdminConfigureResponseSchema,
    refusals
  }, { body: schemas.AdminConfigureBodySchema }, checkConfiguration, refuseIgnoredInput()), async (request) => {
    const { titleId, capacity, units, reset = false } = request.body
    const configuring = queueOf(request).controls.configure(titleId, reset ? null : { capacity, units })
    await change(request, { titleId, capacity, units, reset }, configuring)
    return { configured: !reset }
  })
}

function targetOf ({ titleId, unit }: ResumeOptions): ResumeOptions {
  return { ...titleId !== undefined && { titleId }, ...unit !== undefined && { unit } }
}

import { describe } from '../../../core/common/errors.js'
import type { PauseTarget } from '../../../core/title-queue/backend.js'
import { toId } from '../../../core/title-queue/input/ids.js'
import type { Queue } from '../../../core/title-queue/queue.js'
import type { ResumeOptions, TitleSummary, TurnId } from '../../../core/title-queue/types.js'
import {
  checkTurnInput, type InputCheck, inputOf, onlyMembers, refuseIgnoredInput, refuseMisspeltTurnId
} from '../../shared/input.js'
import { queryInUrl } from '../../shared/parsers.js'
import { httpError } from '../../shared/refusals.js'
import type { Action } from '../activity.js'
import type { Admin } from '../scope.js'
import { type QueueOf, UNKNOWN_TITLE } from './queue-routes.js'
import * as schemas from './schemas.js'

const refusals = { ...UNKNOWN_TITLE, 409: 'The title or the queue has been changed since `ifVersion`.' }

const TARGETS = ['titleId', 'unit']

/** A query can also carry the app's credentials under any name, so only names for a part of the queue are refused. */
const PART_OF_QUEUE = /^((title|unit|queue|turn)(s|[_-]?(id|name)s?)?|(user[_-]?)?ids?|fence|if_?version)(\[.*)?$/i

/** Validation would turn a condition that is `null` into 0. */
function refuseBlank (body: Record<string, unknown>, name: string): void {
  if (body[name] === undefined || typeof body[name] === 'number') return
  throw httpError(400, `${name} must be a number from the listing, not ${describe(body[name])}`)
}

/** Refuses a pause or resume that would act on more than its sender may have meant. */
const checkPause: InputCheck = async (request) => {
  const body = onlyMembers(request, [...TARGETS, 'reason', 'ifVersion'])
  const inQuery = Object.keys(queryInUrl(request)).find((name) => PART_OF_QUEUE.test(name))
  if (inQuery !== undefined) throw httpError(400, `${describe(inQuery)} is not accepted in the query.`)
  for (const name of TARGETS) if (name in body) body[name] = toId(body[name], name)
  if (body.reason === null) delete body.reason
  refuseBlank(body, 'ifVersion')
}

/** This comes before validation, which would turn `null` into 0 or `''`, and one unit into a list. */
const checkConfiguration: InputCheck = async (request) => {
  const body = onlyMembers(request, ['titleId', 'capacity', 'units', 'reset', 'ifVersion'])
  refuseBlank(body, 'ifVersion')
  body.titleId = toId(body.titleId, 'titleId')
  if (Array.isArray(body.units)) body.units = body.units.map((unit) => toId(unit, 'A unit'))
  else if (body.units !== undefined) throw httpError(400, 'units must be an array.')
  if ((body.reset === true) === ((body.capacity ?? body.units) !== undefined)) {
    throw httpError(400, 'The body must have a capacity or units, or else reset: true.')
  }
}

const checkKick: InputCheck = async (request) => {
  refuseMisspeltTurnId(request)
  checkTurnInput(request, { userOptional: false })
  const body = inputOf(request)
  refuseBlank(body, 'requestedAt')
  if (body.fence === undefined || body.requestedAt === undefined) return
  throw httpError(400, 'Give a holder\'s fence or a waiter\'s requestedAt, and not both.')
}

/** Adds the routes that change a queue, under `path`. */
export function addSteeringRoutes (admin: Admin, path: string, queueOf: QueueOf): void {
  admin.app.post(`${path}/kick`, admin.route('titles:kick', {
    id: 'kickTurn',
    summary: 'End a user\'s hold, or take them out of the line',
    answer: schemas.AdminKickResponseSchema,
    refusals: UNKNOWN_TITLE
  }, { body: schemas.AdminKickBodySchema }, checkKick, refuseIgnoredInput()), async (request) => {
    const [{ name, controls, face }, { fence, requestedAt }] = [queueOf(request), request.body]
    const turn = idsOf(request.body)
    const status = await admin.change(request, { queue: name, ...turn, fence }, {
      async before () {
        const { unit, position } = (await controls.turnOf(turn)).turn ?? {}
        return { unit, position }
      },
      make: () => requestedAt === undefined ? face.kick({ ...turn, fence }) : controls.kickWaiter(turn, requestedAt)
    })
    return { status }
  })

  admin.app.post(`${path}/pause`, admin.route('titles:pause', {
    id: 'pauseTitleQueue',
    summary: 'Pause the queue, a title or a unit',
    description: 'Nobody new gets it until it is resumed. Holds go on, and a running task still ends in its grant.',
    answer: schemas.AdminPauseResponseSchema,
    refusals
  }, { body: schemas.AdminPauseBodySchema }, checkPause), async (request) => {
    const [queue, target, { reason, ifVersion }] = [queueOf(request), targetOf(request.body), request.body]
    await admin.change(request, { queue: queue.name, ...target, reason, paused: true }, {
      before: () => pauseOf(queue, target),
      make: (operator) => queue.controls.pause({ ...target, reason, ifVersion }, operator)
    })
    return { paused: true }
  })

  admin.app.post(`${path}/resume`, admin.route('titles:pause', {
    id: 'resumeTitleQueue',
    summary: 'Resume the queue, a title or a unit',
    answer: schemas.AdminPauseResponseSchema,
    refusals
  }, { body: schemas.AdminResumeBodySchema }, checkPause), async (request) => {
    const [queue, target, { ifVersion }] = [queueOf(request), targetOf(request.body), request.body]
    await admin.change(request, { queue: queue.name, ...target, paused: false }, {
      before: () => pauseOf(queue, target),
      make: (operator) => queue.controls.resume({ ...target, ifVersion }, operator)
    })
    return { paused: false }
  })

  admin.app.post(`${path}/configure`, admin.route('titles:configure', {
    id: 'configureTitle',
    summary: 'Set a title\'s capacity or units',
    answer: schemas.AdminConfigureResponseSchema,
    refusals
  }, { body: schemas.AdminConfigureBodySchema }, checkConfiguration, refuseIgnoredInput()), async (request) => {
    const [{ name, controls }, { capacity, ifVersion, reset = false }] = [queueOf(request), request.body]
    const [titleId, units] = [String(request.body.titleId), request.body.units?.map(String)]
    await admin.change(request, { queue: name, titleId, capacity, units, reset }, {
      async before () {
        const title = await controls.summary(titleId)
        const inTitle = title.units?.filter(({ removed }) => !removed).map(({ unit }) => unit)
        return { capacity: title.configured?.capacity, units: inTitle }
      },
      make: (operator) => controls.configure(titleId, reset ? null : { capacity, units }, { ifVersion }, operator)
    })
    return { configured: !reset }
  })
}

function idsOf ({ userId, titleId, turnId }: TurnId): { userId: string, titleId: string, turnId: string | undefined } {
  return { userId: String(userId), titleId: String(titleId), turnId: turnId?.toString() }
}

function targetOf ({ titleId, unit }: ResumeOptions): PauseTarget {
  return { ...titleId !== undefined && { titleId: String(titleId) }, ...unit !== undefined && { unit: String(unit) } }
}

async function pauseOf ({ controls }: Queue, { titleId, unit }: PauseTarget): Promise<Action['before']> {
  const titles = async (): Promise<TitleSummary[]> =>
    titleId === undefined ? (await controls.sharedList()).titles : [await controls.summary(titleId)]
  const found = unit !== undefined
    ? (await titles()).flatMap(({ units = [] }) => units).find((one) => one.unit === unit)
    : await (titleId === undefined ? controls.queuePause() : controls.summary(titleId))
  return found && { paused: found.paused ?? false, pauseReason: found.pauseReason, pausedBy: found.pausedBy }
}

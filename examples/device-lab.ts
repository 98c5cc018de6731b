// A device lab: CI jobs ask for any free phone of a model, and each phone is wiped between jobs.
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'
import { titleRoutes } from 'fastify-coordination'
import { userOf } from './pretend-sign-in.js'

const units = { pixel: ['pixel-1', 'pixel-2', 'pixel-3'], iphone: ['iphone-1', 'iphone-2'] }
const WIPE_MS = 500

/** It stands in for the phones. One of them is broken, and is taken out of service when its wipe fails. */
async function wipe (phone: string | undefined, signal: AbortSignal): Promise<void> {
  await sleep(WIPE_MS, undefined, { signal })
  if (phone === 'iphone-2') throw new Error('The phone does not answer')
  console.log(`Wiped ${phone}`)
}

export async function deviceLab (app: FastifyInstance): Promise<void> {
  const queue = app.createTitleQueue('lab', {
    units,
    cleanup: ({ unit }, { signal }) => wipe(unit, signal),
    taskEstimate: WIPE_MS,
    concurrency: 4,
    attempts: 2,
    hold: '5m',
    maxHold: '1h',
    // A job that was killed stops checking, and so loses its phone.
    holderIdleTimeout: '30s',
    stopTimeout: '45s',
    history: '1d'
  })

  await app.register(titleRoutes, {
    prefix: '/lab',
    queue,
    user: (request) => userOf(request).id,
    priority: (request) => userOf(request).id === 'release' ? 10 : 0,
    turnIds: true
  })
}

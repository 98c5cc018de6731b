import type { FastifyInstance } from 'fastify'
import type { Test } from 'tap'
import { titleAdminRoutes, type TitleAdminRoutesOptions, type TitleQueueOptions } from '../../index.js'
import { bareApp } from './support.js'

export const anyone = { authorize: () => true }

/** An app in memory that serves the admin routes to anyone, unless `options` says otherwise. */
export async function adminApp (
  t: Test,
  options: Partial<TitleAdminRoutesOptions> = {},
  titleQueue: TitleQueueOptions = {}
): Promise<FastifyInstance> {
  const { app } = await bareApp(t, titleQueue)
  await app.register(titleAdminRoutes, { ...anyone, ...options })
  return app
}

/** Puts the users in the title's line, in order. */
export async function enqueue (app: FastifyInstance, titleId: string, ...userIds: string[]): Promise<void> {
  await Promise.all(userIds.map((userId) => app.titleQueue.request({ userId, titleId })))
}

/** IDs that sort as their numbers do. */
export function numbered (stem: string, length: number): string[] {
  return Array.from({ length }, (_, i) => stem + String(i).padStart(4, '0'))
}

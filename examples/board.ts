// The state that the playground draws. It has everyone's turns, which a real app would show to its operators alone.
import { type Static, Type } from '@sinclair/typebox'
import type { FastifyInstance } from 'fastify'
import {
  AdminHistoryResponseSchema, AdminTitleResponseSchema, AdminTitlesResponseSchema, GrantedStatusSchema,
  WaitingStatusSchema
} from 'fastify-coordination'
import { holdMs, taskMs } from './titles.js'

const TITLES = ['A', 'B', 'C']
const USERS = ['mia', 'noor', 'sam', 'zoe']

export const BoardSchema = Type.Object({
  taskMs: Type.Number(),
  holdMs: Type.Number(),
  paused: Type.Boolean(),
  tasks: AdminTitlesResponseSchema.properties.tasks,
  titles: Type.Array(AdminTitleResponseSchema),
  users: Type.Array(Type.Object({
    userId: Type.String(),
    turns: Type.Array(Type.Union([WaitingStatusSchema, GrantedStatusSchema]))
  })),
  events: AdminHistoryResponseSchema.properties.events
})

type Board = Static<typeof BoardSchema>

export async function board (app: FastifyInstance): Promise<void> {
  /** These checks also keep the page's users from being dropped as idle. */
  async function turnsOf (userId: string): Promise<Board['users'][number]> {
    const statuses = await Promise.all(TITLES.map((titleId) => app.titleQueue.check({ userId, titleId })))
    return { userId, turns: statuses.filter((turn) => turn.status !== 'none') }
  }

  app.get('/board', { schema: { hide: true, response: { 200: BoardSchema } } }, async (): Promise<Board> => {
    const [{ paused, titles }, lines, users, events] = await Promise.all([
      app.titleQueue.list(),
      Promise.all(TITLES.map(async (titleId) => ({ titleId, line: await app.titleQueue.line(titleId, { limit: 8 }) }))),
      Promise.all(USERS.map(turnsOf)),
      app.titleQueue.history({ limit: 6 })
    ])
    const tasks = titles.flatMap(({ titleId, preparing }) => preparing.map((userId) => ({ titleId, userId })))
    // The list leaves out a title that has neither a turn nor a setting.
    const idle = { version: 0, holders: [], preparing: [], waiting: 0 }
    const shown = lines.map((one) => ({ ...idle, ...titles.find(({ titleId }) => titleId === one.titleId), ...one }))
    return { taskMs, holdMs, paused, tasks, titles: shown, users, events }
  })
}

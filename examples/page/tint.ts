import type { Board } from './wire.js'

/** Gives the `data-tint` by which style.css colours a user. Users who came by other ways than this page are grey. */
export function tintOf ({ users }: Board, userId: string | undefined): number {
  return users.findIndex((user) => user.userId === userId)
}

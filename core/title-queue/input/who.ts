// The store knows whose a turn is by one string, `who`. That is the user's ID, or for a turn with a `turnId` a space,
// the length of the user's ID in bytes, a colon and both IDs. IDs are trimmed, so none starts with white space. The
// backends use a tab and a line break in the same way, for cleanups and cooldowns.

export interface Owner {
  userId: string
  turnId?: string
}

export function toWho (userId: string, turnId: string | undefined): string {
  return turnId === undefined ? userId : ` ${Buffer.byteLength(userId)}:${userId}${turnId}`
}

export function ownerOf (who: string): Owner {
  if (!who.startsWith(' ')) return { userId: who }
  const ids = Buffer.from(who.slice(who.indexOf(':') + 1))
  const length = parseInt(who)
  return { userId: ids.toString('utf8', 0, length), turnId: ids.toString('utf8', length) }
}

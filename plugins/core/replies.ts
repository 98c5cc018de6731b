import type { FastifyReply } from 'fastify'

/** Whether nothing more can reach the client. True a little sooner than `onClose` calls back. */
export function isGone ({ raw, request }: FastifyReply): boolean {
  return raw.destroyed === true || request.socket?.destroyed === true
}

/** Calls `listener` when the response has ended or its connection has, which may be at once. */
export function onClose (reply: FastifyReply, listener: () => void): void {
  if (isGone(reply)) return listener()
  // Over HTTP/2 only the stream tells of a cancelled HEAD request.
  const raw: NodeJS.EventEmitter & { stream?: NodeJS.EventEmitter } = reply.raw
  const source = raw.stream ?? raw
  source.on('close', listener)
}

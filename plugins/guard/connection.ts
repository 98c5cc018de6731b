import type { EventEmitter } from 'node:events'
import type { FastifyReply } from 'fastify'

/** Over HTTP/2 a response has a stream, and only that tells of a cancelled HEAD request. */
type RawResponse = FastifyReply['raw'] & { stream?: EventEmitter }

/** For each connection, the listeners of the responses that are queued on it. */
const queuedOn = new WeakMap<EventEmitter, Set<() => void>>()

/** Whether nothing more can reach the client. True a little sooner than `onClose` calls back. */
export function isGone ({ raw, request }: FastifyReply): boolean {
  return raw.destroyed === true || request.socket?.destroyed === true
}

/** Calls `listener` once, when the response has ended or its connection has, which may be at once. */
export function onClose (reply: FastifyReply, listener: () => void): void {
  if (isGone(reply)) return listener()
  const raw: RawResponse = reply.raw
  if (raw.stream !== undefined) return void raw.stream.on('close', listener)
  if (raw.socket !== null) return void raw.on('close', listener)

  // A pipelined response has no socket until those before it have ended, and Node.js does not tell it of a hang-up.
  const queued = listenersOf(reply.request.socket)
  const close = (): void => {
    if (queued.delete(close)) listener()
  }
  queued.add(close)
  raw.on('close', close)
}

function listenersOf (connection: EventEmitter): Set<() => void> {
  const known = queuedOn.get(connection)
  if (known !== undefined) return known
  const listeners = new Set<() => void>()
  queuedOn.set(connection, listeners)
  connection.on('close', () => listeners.forEach((close) => close()))
  return listeners
}

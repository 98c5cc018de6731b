import { Readable } from 'node:stream'
import { finished } from 'node:stream/promises'
import type { FastifyReply } from 'fastify'
import { ignore } from '../../core/common/promises.js'
import type { DutyRunner } from './duties.js'
import type { HookDone, PayloadHook } from './internals.js'
import { finishReplay, recordHead, startReplay } from './recorder.js'
import { Relay } from './relay.js'
import type { ReplyWatch } from './reply.js'
import { hasNoBody, isStreamed, isWebResponse, type RecordedResponse, type Recording } from './response.js'
import { isPromised, type WorkWatch } from './work.js'

export interface SenderListener {
  /** The response is final and complete. The client's last bytes wait for `flush`. */
  onFinal (recording: Recording, flush: () => void): void
  /** The stream of the response has failed. */
  onBroken (): void
}

/** A response that has been recorded, and that a later hook can still overturn. */
interface Draft {
  statusCode: number
  /** What goes on through the hooks. */
  payload: unknown
  /** This is unset while the body is still being relayed. */
  recording: Recording | undefined
  relay: Relay | undefined
}

/** With these statuses a hook answers the headers of one request, as it will do again for each duplicate. */
const NEGOTIATED = new Set([206, 304, 406])

/** The two points among the `onSend` hooks at which a response can be recorded, as values of its `afterHooks`. */
const AT_OWN_HOOK = undefined
const AFTER_LAST_HOOK = true

/**
 * Follows a response through the `onSend` hooks, and records it for the guards that want it.
 *
 * The suite's own hook takes a draft, which is before compression. A later hook can still fail, as a COMMIT can, or
 * change the status. So a draft counts only when the last hook has let it pass. Otherwise its replacement counts.
 */
export class Sender {
  readonly #reply: FastifyReply
  readonly #watch: ReplyWatch
  readonly #work: WorkWatch
  readonly #duties: DutyRunner
  readonly #listener: SenderListener
  #replayed: RecordedResponse | undefined
  #draft: Draft | undefined
  /** Each of these functions stops a stream that will not be sent, and resolves when it has stopped. */
  #unsent: (() => Promise<unknown>)[] | undefined
  #hookFailed = false
  /** The last error response that a hook has failed on too. */
  #failedAnswer: Recording | undefined

  constructor (reply: FastifyReply, watch: ReplyWatch, work: WorkWatch, duties: DutyRunner, listener: SenderListener) {
    this.#reply = reply
    this.#watch = watch
    this.#work = work
    this.#duties = duties
    this.#listener = listener
  }

  /** Sends `response`. It goes through the hooks, as any response does. */
  replay (response: RecordedResponse): void {
    this.#replayed = response
    this.#watch.notesHeaders = true
    startReplay(this.#reply, response)
  }

  /** Runs one `onSend` hook as part of the request's work, and gives what Fastify is to take for its result. */
  runHook (hook: PayloadHook, payload: unknown, done: HookDone): unknown {
    const reply = this.#reply
    let owesCallback = true
    const excuse = (): void => {
      if (owesCallback) this.#work.endCallback()
      owesCallback = false
    }
    this.#watch.noteHookReached()
    this.#work.beginCallback()
    try {
      const result = hook(reply.request, reply, payload, (error, changed) => {
        if (error) this.#onHookFailed(error)
        excuse()
        done(error, changed)
      })
      if (!isPromised(result, reply)) return result
      const ended = Promise.resolve(result)
      ended.catch((error: unknown) => this.#onHookFailed(error))
      this.#work.include(ended)
      excuse()
      return ended
    } catch (error) {
      this.#onHookFailed(error)
      excuse()
      throw error
    }
  }

  /** The suite's own `onSend` hook calls this. It gives the payload to go on with. */
  draft (sent: unknown): unknown {
    return this.#watch.decided ? sent : this.#takeDraft(this.#restoreIfReplay(sent, AT_OWN_HOOK), AT_OWN_HOOK).payload
  }

  /**
   * Holds back the response, or the end of a stream, until the duties have run. It is called after the last `onSend`
   * hook.
   */
  finish (sent: unknown, done: HookDone): void {
    const reply = this.#reply
    this.#watch.noteHookReached()
    // A second response must not overtake the one that counts.
    if (this.#watch.decided) return reply.sent ? undefined : done(null, sent)

    let payload = this.#restoreIfReplay(sent, AFTER_LAST_HOOK)
    let draft = this.#draft
    if (isWebResponse(payload)) reply.code(payload.status)
    if (draft === undefined || (reply.statusCode !== draft.statusCode && !NEGOTIATED.has(reply.statusCode))) {
      draft = this.#takeDraft(payload, AFTER_LAST_HOOK)
      payload = draft.payload
    }
    const { recording, relay } = draft
    if (recording === 'broken') {
      this.#onBroken()
    } else if (recording !== undefined) {
      return this.#hold(recording, payload, done)
    } else {
      this.#watch.decided = true
      draft.statusCode = reply.statusCode
      this.#duties.noteBodySize(relay?.bytes ?? 0)
      if (this.#watch.closed) this.onClose()
    }
    done(null, payload)
  }

  /** Call it when the client is gone. A stream that is being recorded is still read to its end. */
  onClose (): void {
    if (this.#watch.decided) this.#draft?.relay?.abandon()
  }

  /** Stops the streams that will not be sent. Their sources count as work until they have stopped. */
  stopUnsent (): void {
    if (this.#draft?.relay?.active === true) this.#dropDraft()
    if (this.#unsent !== undefined) for (const stop of this.#unsent.splice(0)) this.#work.include(stop())
  }

  #hold (recording: Recording, payload: unknown, done: HookDone): void {
    this.#watch.holdDuring((flush) => this.#listener.onFinal(recording, flush), payload, done)
  }

  /** Gives a replay the body that it had when it was recorded, if it was recorded at this point among the hooks. */
  #restoreIfReplay (sent: unknown, afterHooks: true | undefined): unknown {
    if (this.#replayed === undefined || this.#replayed.afterHooks !== afterHooks) return sent
    return finishReplay(this.#reply, this.#replayed, sent, this.#watch.headersBeforeHooks ?? {})
  }

  #takeDraft (payload: unknown, afterHooks: true | undefined): Draft {
    const reply = this.#reply
    this.#dropDraft()
    if (isWebResponse(payload)) reply.code(payload.status)
    const draft: Draft = { statusCode: reply.statusCode, payload, recording: undefined, relay: undefined }
    this.#draft = draft
    if (isStreamed(payload) && !this.#duties.isEmpty) {
      if (!hasNoBody(reply)) this.#relay(draft, afterHooks)
      else if (payload instanceof Readable) draft.payload = this.#withhold(payload)
    }
    if (draft.relay === undefined) draft.recording = this.#record(payload, afterHooks)
    return draft
  }

  #dropDraft (): void {
    const relay = this.#draft?.relay
    this.#draft = undefined
    if (relay?.active === true) (this.#unsent ??= []).push(() => relay.stop())
  }

  /**
   * Fastify reads a stream to its end even if it does not send it, and that may be long after the guards have ended.
   */
  #withhold (stream: Readable): Readable {
    stream.on('error', ignore)
    if (!this.#duties.awaitsWork) return stream
    ;(this.#unsent ??= []).push(() => finished(stream.destroy()))
    return Readable.from([])
  }

  #record (payload: unknown, afterHooks: true | undefined): Recording {
    if (this.#duties.recordUpTo === 0) return 'unrecorded'
    let body: RecordedResponse['body']
    if (typeof payload === 'string' || Buffer.isBuffer(payload)) body = payload
    else if (isStreamed(payload) && hasNoBody(this.#reply)) body = null
    const { statusCode, headers, beforeHooks } = recordHead(this.#reply, payload, this.#watch.headersBeforeHooks)
    return { statusCode, headers, beforeHooks, afterHooks, body }
  }

  /** Records the stream of `draft` while it passes, unless it cannot be read. */
  #relay (draft: Draft, afterHooks: true | undefined): void {
    const head = recordHead(this.#reply, draft.payload, this.#watch.headersBeforeHooks)
    const counts = (): boolean => draft === this.#draft && this.#watch.decided
    draft.relay = Relay.for(draft.payload, Number(head.headers['content-length']), {
      recordUpTo: () => draft === this.#draft ? this.#duties.recordUpTo : 0,
      onProgress: (bytes) => {
        if (counts()) this.#duties.noteBodySize(bytes)
      },
      onComplete: (body, flush) => {
        draft.recording = body === undefined ? 'unrecorded' : { ...head, afterHooks, body }
        // A later hook may be reading the stream, and so needs its end. `finish` then holds back the whole response.
        if (!counts()) return flush()
        // Fastify answers a hang-up before the first byte with a 500, which is not what the handler said.
        if (this.#watch.closed) this.#reply.code(draft.statusCode)
        this.#listener.onFinal(draft.recording, flush)
      },
      onBroken: () => {
        draft.recording = 'broken'
        if (counts()) this.#onBroken()
      }
    })
    draft.payload = draft.relay?.payload ?? draft.payload
  }

  #onBroken (): void {
    this.#draft = undefined
    this.#listener.onBroken()
  }

  /** Fastify now makes an error response, which takes the place of the draft. */
  #onHookFailed (error: unknown): void {
    if (this.#watch.decided) return
    if (this.#hookFailed || this.#watch.threw) this.#failedAnswer = this.#draft?.recording
    if (!this.#hookFailed) this.#expectLastResort()
    this.#hookFailed = true
    this.#watch.noteError(error)
    // Fastify would leave the encoding of the failed response on the error, and nobody could read what is kept.
    this.#reply.removeHeader('content-encoding')
    this.#replayed = undefined
    this.#dropDraft()
  }

  /**
   * If a hook fails on the error response too, as that of @fastify/postgres does, Fastify writes an answer straight to
   * the raw response. If the client has left, it destroys the response instead.
   */
  #expectLastResort (): void {
    const reply = this.#reply
    const raw: Record<'end' | 'destroy', (...args: never[]) => unknown> = reply.raw
    const { end, destroy } = raw
    raw.end = (...args) => {
      const body: unknown = args[0]
      const isWhole = (typeof body === 'string' || Buffer.isBuffer(body))
        && Buffer.byteLength(body) === Number(reply.getHeader('content-length'))
      if (this.#watch.decided || reply.sent || !isWhole) return end.apply(raw, args)
      const recording = this.#record(body, AFTER_LAST_HOOK)
      // Over HTTP/2, a head that has been written lists its status as a header.
      if (typeof recording !== 'string') delete recording.headers[':status']
      this.#hold(recording, body, () => end.apply(raw, args))
      return raw
    }
    raw.destroy = (...args) => {
      const isLastResort = !this.#watch.decided && this.#draft === undefined
      if (isLastResort) this.#listener.onFinal(this.#failedAnswer ?? 'broken', ignore)
      return destroy.apply(raw, args)
    }
  }
}

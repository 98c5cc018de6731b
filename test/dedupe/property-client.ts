import { type IncomingHttpHeaders, request as send } from 'node:http'
import { connect } from 'node:net'
import { Duplex } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import fc from 'fast-check'
import type { FastifyInstance } from 'fastify'
import { sleep } from './helpers.js'

const HELD = '<held>'

/** One caller: what it asks for, and how badly it behaves. */
export const clients = fc.record({
  instance: fc.nat(1),
  afterMs: fc.nat(40),
  hangUpMs: fc.option(fc.nat(30), { freq: 2 }),
  readAfterMs: fc.constantFrom(0, 0, 60),
  /** For how long a pipelined request before its own is not answered. */
  behindMs: fc.option(fc.nat(80), { freq: 2 }),
  headers: fc.record({
    'if-none-match': fc.constantFrom('"current"', '"old"'),
    'accept-encoding': fc.constantFrom('gzip', 'identity'),
    'accept-language': fc.constantFrom('de', 'fr')
  }, { requiredKeys: [] })
})

export type Client = typeof clients extends fc.Arbitrary<infer Value> ? Value : never

export interface Answer { statusCode: number, headers: IncomingHttpHeaders, bytes: Buffer }

export function serveHolds (app: FastifyInstance): void {
  app.get('/hold/:ms', ({ params }) => sleep(Number(params.ms), HELD))
}

/** A connection on which a slow request has been sent already, and which hides the answer to it. */
function pipelined (url: string, ms: number): Duplex {
  const socket = connect(Number(new URL(url).port), '127.0.0.1')
  socket.write(`GET /hold/${ms} HTTP/1.1\r\nHost: localhost\r\n\r\n`)
  async function* afterHold () {
    let start: Buffer | undefined = Buffer.alloc(0)
    for await (const chunk of socket) {
      if (start === undefined) {
        yield chunk
      } else if ((start = Buffer.concat([start, chunk])).includes(HELD)) {
        yield start.subarray(start.indexOf(HELD) + HELD.length)
        start = undefined
      }
    }
  }
  return Duplex.from({ readable: Duplex.from(afterHold()), writable: socket }).on('close', () => socket.destroy())
}

/** Gives nothing if the client hung up before it had the whole answer. */
export function ask (url: string, method: string, id: string, client: Client): Promise<Answer | undefined> {
  const { hangUpMs, behindMs, readAfterMs } = client
  return new Promise((resolve, reject) => {
    const onError = hangUpMs === null ? reject : () => resolve(undefined)
    send(url, {
      method,
      signal: AbortSignal.timeout(hangUpMs ?? 10_000),
      headers: { 'idempotency-key': id, ...client.headers },
      ...behindMs === null ? { agent: false } : { createConnection: () => pipelined(url, behindMs) }
    }, (response) => {
      const { statusCode = 0, headers } = response.on('error', onError)
      sleep(readAfterMs).then(() => buffer(response)).then((bytes) => resolve({ statusCode, headers, bytes }), onError)
    }).on('error', onError).end()
  })
}

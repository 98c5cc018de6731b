import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { HOST } from '../support/redis.js'

/** Later attempts are spared, so that a client does not run out of retries by bad luck. */
const FAULTY_ATTEMPTS = 2
const HANG_UP_PERCENT = 2
const DROP_PERCENT = 5

/** A load balancer on loopback that loses some responses, and hangs up on some requests while they are handled. */
export class Balancer {
  /** The keys of the payments whose 200 was lost on its way to the client. */
  readonly droppedSuccesses = new Set<string>()
  hangUps = 0
  readonly #server = createServer((incoming, response) => void this.#serve(incoming, response))
  readonly #attempts = new Map<string, number>()
  readonly #ports: () => number[]

  /** `ports` gives those of the apps, some of which may be down. */
  constructor (ports: () => number[]) {
    this.#ports = ports
  }

  async start (): Promise<number> {
    await once(this.#server.listen(0, HOST), 'listening')
    return (this.#server.address() as AddressInfo).port
  }

  async stop (): Promise<void> {
    this.#server.close().closeAllConnections()
    await once(this.#server, 'close')
  }

  async #serve (incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const key = String(incoming.headers['idempotency-key'])
    const attempt = (this.#attempts.get(key) ?? 0) + 1
    this.#attempts.set(key, attempt)
    const strikes = (percent: number): boolean => attempt <= FAULTY_ATTEMPTS && randomInt(100) < percent
    const hangUp = strikes(HANG_UP_PERCENT) ? AbortSignal.timeout(randomInt(5, 30)) : undefined

    try {
      const answer = await this.#forward(incoming, await buffer(incoming), hangUp)
      const body = await buffer(answer)
      if (!strikes(DROP_PERCENT)) {
        const { connection, ...headers } = answer.headers
        response.writeHead(answer.statusCode, headers).end(body)
        return
      }
      if (answer.statusCode === 200) this.droppedSuccesses.add(key)
    } catch (error) {
      if (error.name === 'AbortError') this.hangUps++
    }
    response.destroy()
  }

  /** Goes on to another app only if the first took no connection, so every repeat of a request is the client's. */
  async #forward (incoming: IncomingMessage, body: Buffer, signal?: AbortSignal): Promise<IncomingMessage> {
    const { method, url: path } = incoming
    const headers = { ...incoming.headers, connection: 'close' }
    const ports = this.#ports()
    for (;;) {
      const [port] = ports.splice(randomInt(ports.length), 1)
      try {
        return await new Promise((resolve, reject) => {
          const options = { host: HOST, port, method, path, headers, signal, agent: false }
          request(options, resolve).on('error', reject).end(body)
        })
      } catch (error) {
        if (error.code !== 'ECONNREFUSED' || ports.length === 0) throw error
      }
    }
  }
}

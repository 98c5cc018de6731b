// An HTTP client on bare sockets, which leaves nearly all of a small machine to the server and Redis.

import { once } from 'node:events'
import { connect, type Socket } from 'node:net'
import { HOST } from '../../test/support/redis.js'

const SILENCE_LIMIT_MS = 30_000

export const get = (path: string, headers = ''): string => `GET ${path} HTTP/1.1\r\nhost: ${HOST}\r\n${headers}\r\n`

export function post (path: string, body: object | string, headers = ''): string {
  const json = typeof body === 'string' ? body : JSON.stringify(body)
  return `POST ${path} HTTP/1.1\r\nhost: ${HOST}\r\ncontent-type: application/json\r\n`
    + `content-length: ${json.length}\r\n${headers}\r\n${json}`
}

/** A kept-alive connection with one request in flight. */
export class Connection {
  readonly #socket: Socket
  #received = ''
  #pending?: { resolve: (response: string) => void, reject: (error: Error) => void, expected: string, status: string }

  private constructor (port: number) {
    const buffer = Buffer.allocUnsafe(4096)
    const callback = (length: number): boolean => {
      this.#read(buffer.toString('latin1', 0, length))
      return true
    }
    this.#socket = connect({ host: HOST, port, noDelay: true, timeout: SILENCE_LIMIT_MS, onread: { buffer, callback } })
      .on('timeout', () => this.close())
      .on('error', (error) => this.#pending?.reject(error))
      .on('close', () => this.#pending?.reject(new Error('The connection closed without a response')))
  }

  static async open (port: number): Promise<Connection> {
    const connection = new Connection(port)
    await once(connection.#socket, 'connect')
    return connection
  }

  /** Resolves with the response's text, and rejects unless that holds `expected` and its status starts as given. */
  send (request: string, expected: string, status = '2'): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#pending = { resolve, reject, expected, status }
      this.#socket.write(request, 'latin1')
    })
  }

  close (): void {
    this.#socket.destroy()
  }

  #read (chunk: string): void {
    const text = this.#received += chunk
    const headEnd = text.indexOf('\r\n\r\n')
    if (headEnd === -1 || text.length < headEnd + 4 + Number(/content-length: (\d+)/.exec(text)?.[1])) return
    this.#received = ''
    if (this.#pending === undefined) return
    const { resolve, reject, expected, status } = this.#pending
    if (text.startsWith(status, 'HTTP/1.1 '.length) && text.includes(expected)) resolve(text)
    else reject(new Error(`Expected a ${status.padEnd(3, 'x')} with ${expected}, but got:\n${text}`))
  }
}

/** Keeps every connection busy for `ms`. */
export async function load (
  connections: Connection[],
  ms: number,
  request: () => string,
  expected: string,
  status?: string
): Promise<{ operations: number, rate: number }> {
  const began = performance.now()
  let operations = 0
  await Promise.all(
    connections.map(async (connection) => {
      for (; performance.now() - began < ms; operations++) await connection.send(request(), expected, status)
    })
  )
  return { operations, rate: (operations / (performance.now() - began)) * 1000 }
}

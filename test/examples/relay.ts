import { once } from 'node:events'
import { createServer, request, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { buffer } from 'node:stream/consumers'
import type { Test } from 'tap'

type Fault = (response: ServerResponse, body: Buffer) => void

const half = (body: Buffer): Buffer => body.subarray(0, body.length >> 1)

/** What a network can do to an answer, after the app has done the work. */
export const FAULTS = {
  'is cut off': (response, body) => response.write(half(body), () => response.destroy()),
  'ends early, as if it were whole': (response, body) => response.end(half(body)),
  'is empty': (response) => response.end(),
  'hangs half-way': (response, body) => response.write(half(body)),
  'never begins': () => {},
  'is a gateway\'s error page': (response) => response.writeHead(502).end('<h1>Bad Gateway</h1>')
} satisfies Record<string, Fault>

/** Stands between a browser and the app at `target`. `spoil` resolves once it has spoilt the next answer for a path. */
export async function startRelay (t: Test, target: string) {
  const faults = new Map<string, Fault>()
  const server = createServer((incoming, response) => {
    const { url, method, headers } = incoming
    incoming.pipe(request(target + url, { method, headers }, async (answer) => {
      const body = await buffer(answer).catch(() => Buffer.alloc(0))
      const fault = faults.get(url)
      faults.delete(url)
      response.statusCode = answer.statusCode
      response.setHeader('content-type', answer.headers['content-type'] ?? 'text/plain')
      if (fault === undefined) response.end(body)
      else fault(response, body)
    })).on('error', () => response.destroy())
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => { server.close().closeAllConnections() })

  const spoil = (path: string, fault: Fault) => new Promise<void>((resolve) => {
    faults.set(path, (response, body) => {
      fault(response, body)
      resolve()
    })
  })
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, spoil }
}

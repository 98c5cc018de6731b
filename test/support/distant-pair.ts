import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import type { Test } from 'tap'
import { ignore } from '../../core/common/promises.js'
import { HOST, startRedis } from './redis.js'
import { follow } from './sentinel.js'

/** A primary, and a replica whose link to it can be given a delay in each direction. They stop when `t` ends. */
export async function startDistantPair (t: Test) {
  const [primary, replica] = await Promise.all([startRedis(['--repl-diskless-sync-delay', '0']), startRedis()])
  let delayMs = 0

  // The stream of a replica is not made of RESP frames, which the proxy of the other tests needs.
  function pass (from: Socket, to: Socket): void {
    let previous: Promise<unknown> = Promise.resolve()
    from.on('error', ignore).on('close', () => to.destroy()).on('data', (chunk) => {
      const due = new Promise((resolve) => setTimeout(resolve, delayMs))
      previous = Promise.all([previous, due]).then(() => to.write(chunk))
    })
  }
  const relay = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: HOST, port: primary.port, noDelay: true })
    pass(near, far)
    pass(far, near)
  })
  await once(relay.listen(0, HOST), 'listening')
  t.teardown(() => Promise.all([primary.stop(), replica.stop(), relay.close()]))
  await follow(primary, replica, (relay.address() as AddressInfo).port)
  return { primary, replica, link: { delay: (ms: number) => { delayMs = ms } } }
}

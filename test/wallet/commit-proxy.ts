import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { deferred, ignore } from '../../core/common/promises.js'
import { HOST } from '../support/redis.js'

/** Stands before PostgreSQL. On demand it lets a COMMIT run, and then cuts its connection in place of the reply. */
export async function startCommitProxy (target: { port: number }) {
  const sockets = new Set()
  let toLose: (() => void)[] = []
  const server = createServer({ noDelay: true }, (client) => {
    const postgres = connect({ host: HOST, port: target.port, noDelay: true })
    let onLost: (() => void) | undefined
    sockets.add(client)
    client.on('error', ignore).on('close', () => sockets.delete(client) && postgres.destroy())
    postgres.on('error', ignore).on('close', () => client.destroy())
    client.on('data', (bytes) => {
      if (bytes.includes('COMMIT\0')) onLost = toLose.shift()
      postgres.write(bytes)
    })
    postgres.on('data', (bytes) => {
      if (onLost === undefined) return client.write(bytes)
      client.destroy()
      onLost()
    })
  })
  await once(server.listen(0, HOST), 'listening')

  return {
    port: server.address().port,
    /** Resolves once the replies to the next `count` COMMITs are lost. */
    loseReplies (count: number) {
      const losses = Array.from({ length: count }, () => deferred())
      toLose = losses.map(({ resolve }) => resolve)
      return Promise.all(losses.map(({ promise }) => promise))
    },
    stop () {
      server.close()
      for (const socket of sockets) socket.destroy()
    }
  }
}

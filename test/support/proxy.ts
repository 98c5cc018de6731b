import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { deferred, type Deferred, ignore } from '../../core/common/promises.js'
import { Bandwidth } from './bandwidth.js'
import { HOST } from './redis.js'
import { firstWord, splitFrames } from './resp.js'

const SCRIPT_CALL = /^(eval|evalsha|fcall)(_ro)?$/
const MESSAGE = /^[ps]?message$/

/** Stands between apps and one Redis, and makes the network fail on demand. */
export class RedisProxy {
  /** Script calls that clients have sent, repeats included. Set it to 0 to count afresh. */
  scriptCalls = 0
  /** Commands of any kind that clients have sent. */
  commands = 0
  /** Pub/sub messages that `loseMessages` has swallowed. */
  lostMessages = 0
  readonly #server = createServer({ noDelay: true }, (client) => this.#link(client))
  readonly #sockets = new Set<Socket>()
  readonly #forgotten = new WeakSet<Socket>()
  readonly #towardsRedis = new Bandwidth()
  readonly #towardsClients = new Bandwidth()
  readonly #targetPort: number
  #port = 0
  #blackHole: Deferred<void> | undefined
  #replyToLose: Deferred<void> | undefined
  #hangAfter: string | undefined
  #losingMessages = false
  #delayMs = 0

  constructor (targetPort: number) {
    this.#targetPort = targetPort
  }

  get port (): number {
    return this.#port
  }

  get url (): string {
    return `redis://${HOST}:${this.#port}`
  }

  /** Clients that are connected now. */
  get connections (): number {
    return this.#sockets.size
  }

  /** The bytes that have been passed on in each direction. */
  get bytes (): { toRedis: number, toClients: number } {
    return { toRedis: this.#towardsRedis.bytesSent, toClients: this.#towardsClients.bytesSent }
  }

  async start (): Promise<void> {
    await once(this.#server.listen(0, HOST), 'listening')
    this.#port = (this.#server.address() as AddressInfo).port
  }

  /**
   * Nothing passes and nothing closes. As in a real partition, what was sent arrives late if its connection survives.
   */
  blackHole (): void {
    this.#blackHole ??= deferred()
  }

  /** Cuts every connection, with whatever was on its way. Clients may connect again. */
  dropConnections (): void {
    for (const socket of this.#sockets) socket.destroy()
  }

  /** Nothing passes on the connections that are open now, and nothing closes them. New ones work. */
  forgetConnections (): void {
    for (const socket of this.#sockets) this.#forgotten.add(socket)
  }

  /** Lets the next script call run, then cuts its connection in place of the reply. Resolves when that has happened. */
  loseNextReply (): Promise<void> {
    return (this.#replyToLose ??= deferred()).promise
  }

  /** Lets the next call of this Lua operation reach Redis, and becomes a black hole before its reply. */
  hangAfter (operation: string): void {
    this.#hangAfter = `"${operation}"`
  }

  /** Swallows pub/sub messages and passes everything else. */
  loseMessages (): void {
    this.#losingMessages = true
  }

  /** Holds everything back for `ms` in each direction, in order. */
  delay (ms: number): void {
    this.#delayMs = ms
  }

  /** Limits each direction to `bytesPerSecond`, which all connections share. What does not fit waits, in order. */
  throttle (bytesPerSecond: number): void {
    this.#towardsRedis.bytesPerSecond = bytesPerSecond
    this.#towardsClients.bytesPerSecond = bytesPerSecond
  }

  /** Ends every fault. */
  restore (): void {
    this.#blackHole?.resolve()
    this.#blackHole = undefined
    this.#replyToLose = undefined
    this.#hangAfter = undefined
    this.#losingMessages = false
    this.#delayMs = 0
    this.throttle(Infinity)
  }

  async stop (): Promise<void> {
    this.dropConnections()
    await new Promise((resolve) => this.#server.close(resolve))
  }

  #link (client: Socket): void {
    const redis = connect({ host: HOST, port: this.#targetPort, noDelay: true })
    const toRedis = this.#lane(redis, this.#towardsRedis)
    const toClient = this.#lane(client, this.#towardsClients)
    let doomed: Deferred<void> | undefined
    let hangsNext = false

    this.#sockets.add(client)
    client.on('error', ignore).on('close', () => {
      this.#sockets.delete(client)
      redis.destroy()
    })
    redis.on('error', ignore).on('close', () => toClient(null))

    client.on('data', splitFrames((command) => {
      if (this.#forgotten.has(client)) return
      this.commands++
      if (SCRIPT_CALL.test(firstWord(command))) {
        this.scriptCalls++
        doomed = this.#replyToLose
        hangsNext ||= this.#hangAfter !== undefined && command.includes(this.#hangAfter)
      }
      toRedis(command)
    }))

    redis.on('data', splitFrames((reply) => {
      if (this.#forgotten.has(client)) return
      if (hangsNext && this.#hangAfter !== undefined && !reply.includes('-NOSCRIPT')) this.blackHole()
      if (MESSAGE.test(firstWord(reply))) {
        if (this.#losingMessages) this.lostMessages++
        else toClient(reply)
      } else if (
        doomed !== undefined
        && doomed === this.#replyToLose
        && !reply.toString('latin1', 0, 9).startsWith('-NOSCRIPT')
      ) {
        this.#replyToLose = undefined
        client.destroy()
        doomed.resolve()
      } else {
        toClient(reply)
      }
    }))
  }

  /** Gives a function that writes frames to `socket` in order, as the faults allow. `null` closes the socket. */
  #lane (socket: Socket, bandwidth: Bandwidth): (frame: Buffer | null) => void {
    let previous = Promise.resolve()
    return (frame) => {
      const delayed = this.#delayMs > 0 && new Promise((resolve) => setTimeout(resolve, this.#delayMs))
      previous = previous.then(async () => {
        await delayed
        while (this.#blackHole !== undefined) await this.#blackHole.promise
        if (frame === null) socket.end()
        else await bandwidth.send(frame, socket)
      })
    }
  }
}

/** Starts a proxy before `target` on a free loopback port. */
export async function startProxy (target: { port: number }): Promise<RedisProxy> {
  const proxy = new RedisProxy(target.port)
  await proxy.start()
  return proxy
}

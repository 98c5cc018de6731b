import type { RedisOptions } from 'ioredis'
import { HOST, type RedisServer, startRedis } from './redis.js'

export const RESTRICTED = { db: 5, keyPrefix: 'tenant:' }

/** The commands of the ACL rule that the release documented. Users have applied it, so this list never grows. */
export const RELEASED_COMMANDS = `
  +eval +evalsha +time +publish +subscribe +info +select +wait +cluster|slots +cluster|info +asking
  +get +mget +set +mset +del +exists +pttl +pexpire +pexpireat
  +hget +hmget +hset +hdel +hincrby
  +zadd +zrem +zscore +zmscore +zrank +zcount +zlexcount +zrange +zrangebyscore +zrevrangebyscore +zrangebylex
  +zrevrangebylex`.trim().split(/\s+/)

/** A server with a second port, for TLS, whose certificate is signed by itself. */
export async function startWithTls (): Promise<{ server: RedisServer, tlsPort: number, ca: string }> {
  // Loading this takes a tenth of a second, which every test file would otherwise pay.
  const { generate } = await import('selfsigned')
  const pems = await generate([{ name: 'commonName', value: HOST }], {
    algorithm: 'sha256',
    extensions: [{ name: 'basicConstraints', cA: true }, { name: 'subjectAltName', altNames: [{ type: 7, ip: HOST }] }]
  })
  const tlsPort = (port: number): number => port + 10_000
  const server = await startRedis(
    (port) => [
      '--tls-port',
      String(tlsPort(port)),
      '--tls-cert-file',
      'cert.pem',
      '--tls-key-file',
      'key.pem',
      '--tls-auth-clients',
      'no'
    ],
    { 'cert.pem': pems.cert, 'key.pem': pems.private }
  )
  return { server, tlsPort: tlsPort(server.port), ca: pems.cert }
}

/** A server that apps reach over TLS, as a user who is limited to the tests' namespaces and the released commands. */
export async function startRestricted (): Promise<{ server: RedisServer, options: RedisOptions }> {
  const { server, tlsPort, ca } = await startWithTls()
  const admin = server.client()
  const pattern = `${RESTRICTED.keyPrefix}test-*`
  const rule = ['reset', 'resetchannels', 'on', '>secret', `~${pattern}`, `&${pattern}`]
  await admin.call('ACL', 'SETUSER', 'app', ...rule, ...RELEASED_COMMANDS)
  admin.disconnect()
  const address = { host: HOST, port: tlsPort, tls: { ca } }
  return { server, options: { ...RESTRICTED, ...address, username: 'app', password: 'secret' } }
}

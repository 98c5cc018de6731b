import { connect as connectPlainly } from 'node:net'
import { connect as connectWithTls } from 'node:tls'
import type { Redis } from 'ioredis'
import { InvalidOption, StoreUnavailable } from '../../../common/errors.js'
import { onAbort } from '../../../common/promises.js'
import { withoutSecrets } from '../errors.js'

// Why Redis cannot be used yet, and whether waiting can mend that.

/** Redis answers, but cannot serve the suite as it is set up. */
export class Unusable extends Error {}

/** What Redis says while it starts, fails over or is crowded. Old versions put `ERR` before some of these. */
const PASSING = /\b(LOADING|READONLY|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|BUSY|NOREPLICAS)\b|max number of clients/

/** The other refusals, which ioredis may have wrapped in words of its own, and a client that takes no commands. */
const REFUSED = /\b(ERR|WRONGPASS|NOAUTH|NOPERM|DENIED|MISCONF|CROSSSLOT)\b|subscriber mode|has been closed/

/** Node's codes and words for a certificate that is not accepted, and for a peer that does not speak its TLS. */
const BAD_TLS = /ERR_SSL_|ERR_TLS_|CERT|UNABLE_TO_VERIFY|EPROTO|certificate/

/** What an error of the engine has been caused by, or the error itself. It has no secrets. */
export function causeOf (error: unknown): Error {
  return withoutSecrets(error instanceof StoreUnavailable ? error.cause : error)
}

/** Whether another try would fail in the same way. An error that is not known here is given the benefit of doubt. */
export function isPermanent (error: unknown): boolean {
  if (error instanceof Unusable || error instanceof InvalidOption) return true
  const cause = causeOf(error)
  const text = `${'code' in cause ? String(cause.code) : ''} ${cause.message}`
  return BAD_TLS.test(text) || (REFUSED.test(text) && !PASSING.test(text))
}

/** Whether the server is loading its data. ioredis waits for such a server without a word. */
export async function isLoading (client: Redis): Promise<boolean> {
  return client.status === 'connect' && /^loading:1/m.test(await client.info('persistence').catch(() => ''))
}

/**
 * Whether the server speaks TLS and the client does not, or the reverse. Redis then hangs up or stays silent, as a
 * proxy does whose Redis has not started yet, so only a try in the other way tells them apart. No password is sent.
 */
export async function differsInTls (client: Redis, signal: AbortSignal): Promise<boolean> {
  const { host, port = 0, tls, path, sentinels, Connector } = client.options
  const { stream } = client as Partial<Redis>
  if (stream === undefined || path || sentinels || Connector) return false
  const suspect = tls
    ? client.status === 'connecting' && !stream.connecting
    : stream.destroyed && stream.bytesWritten > 0
  if (!suspect) return false

  // The certificate does not matter, since nothing is sent after the handshake.
  const socket = tls ? connectPlainly({ host, port }) : connectWithTls({ host, port, rejectUnauthorized: false })
  const stopListening = onAbort(signal, () => socket.destroy())
  return new Promise<boolean>((resolve) => {
    socket.on('error', () => resolve(false)).on('close', () => resolve(false))
    if (tls) socket.on('data', (reply) => resolve(/^[+-]/.test(String(reply)))).write('PING\r\n')
    else socket.on('secureConnect', () => resolve(true))
  }).finally(() => {
    stopListening()
    socket.destroy()
  })
}

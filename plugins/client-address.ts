import { isIP } from 'node:net'
import { normalizeIP } from '@fastify/rate-limit'
import { integer, isRecord, readOptions, refuse } from '../core/common/options.js'

export interface ClientAddressOptions {
  /** How many bits of an IPv6 address name the client, who usually has a whole /64 or more. Default: 64. */
  ipv6Subnet?: number | undefined
}

/** What all requests count as whose address is missing or is none, so that made-up text cannot open new budgets. */
export const UNKNOWN_ADDRESS = 'unknown'

/** An address in brackets, or one of IPv4, perhaps with a port. Some proxies forward these forms. */
const WITH_PORT = /^(?:\[(.+)\]|([\d.]+))(?::\d+)?$/

/** A NAT64 gateway puts every client of IPv4 in this one network. */
const NAT64 = /^64:ff9b::(?=[\da-f]+:[\da-f]+$)/

const checks = { ipv6Subnet: integer({ min: 0, max: 128 }) }

/**
 * Gives one string for one client, however its address is written. It reads `request.ip`, so behind a proxy set
 * Fastify's `trustProxy`.
 */
export function clientAddress (request: { ip: string | undefined }, options?: ClientAddressOptions): string {
  if (!isRecord(request)) refuse('request', 'a request of Fastify', request)
  const { ipv6Subnet } = readOptions(options, checks, { ipv6Subnet: 64 })
  const text = request.ip?.trim() ?? ''
  if (isIP(text) === 4) return text
  const [, bracketed, dotted] = WITH_PORT.exec(text) ?? []
  const address = (bracketed ?? dotted?.replace(/\b0+(?=\d)/g, '') ?? text).replace(/%.*/s, '')
  if (isIP(address) === 0) return UNKNOWN_ADDRESS
  return normalizeIP(normalizeIP(address, 128).replace(NAT64, '::ffff:'), ipv6Subnet)
}

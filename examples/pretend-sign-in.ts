// This stands in for your authentication, and believes whatever a caller says. It is the one file here not to copy.
import type { FastifyRequest } from 'fastify'

export interface User {
  id: string
  isOperator: boolean
}

const LOCAL = ['127.0.0.1', '::1', '::ffff:127.0.0.1']

/** You are the user in the URL or in the header `x-user`. Anyone on this machine is an operator. */
export function userOf ({ params, headers, ip }: FastifyRequest): User {
  const { userId = headers['x-user']?.toString() ?? 'ci' } = params as { userId?: string }
  return { id: userId, isOperator: LOCAL.includes(ip) }
}

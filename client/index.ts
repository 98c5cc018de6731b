import { acquire } from './acquire.js'
import { Transport } from './transport.js'
import type { TitleClient, TitleClientOptions } from './types.js'

export { TitleClientError } from './errors.js'
export type * from './types.js'

const ACQUIRE_OPTIONS = ['signal', 'onUpdate']

/** A client of `titleRoutes`, for browsers and Node. */
export function createTitleClient (options: TitleClientOptions): TitleClient {
  assertKnown(options, ['baseUrl', 'headers', 'fetch'])
  const transport = new Transport(options)
  return {
    async acquire (turn, acquireOptions = {}) {
      assertKnown(acquireOptions, ACQUIRE_OPTIONS)
      const misplaced = ACQUIRE_OPTIONS.find((name) => Reflect.get(turn, name) && !(name in acquireOptions))
      if (misplaced !== undefined) throw new TypeError(`Option "${misplaced}" belongs in acquire's second argument`)
      return acquire(transport, turn, acquireOptions)
    }
  }
}

function assertKnown (options: object, names: string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError(`The options must be an object with ${names.join(', ')}`)
  }
  const unknown = Object.keys(options).find((name) => !names.includes(name))
  if (unknown !== undefined) throw new TypeError(`Unknown option "${unknown}". The options are ${names.join(', ')}.`)
}

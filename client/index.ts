import { acquire } from './acquire.js'
import { Transport } from './transport.js'
import type { TitleClient, TitleClientOptions } from './types.js'

export { TitleClientError } from './errors.js'
export type * from './types.js'

const ACQUIRE_OPTIONS = ['signal', 'onUpdate']

/** What a caller might put in a request and expect to matter, although the routes have no use for it. */
const NOT_FOR_CALLERS = ['hold', 'maxHold', 'idleTimeout', 'priority', 'unit', 'units', 'wait', 'turnID', 'turn_id']

/** A client of `titleRoutes`, for browsers and Node. */
export function createTitleClient (options: TitleClientOptions): TitleClient {
  assertKnown(options, ['baseUrl', 'headers', 'fetch'])
  const transport = new Transport(options)
  return {
    async acquire (turn, acquireOptions = {}) {
      assertKnown(acquireOptions, ACQUIRE_OPTIONS)
      const misplaced = ACQUIRE_OPTIONS.find((name) => Reflect.get(turn, name) && !(name in acquireOptions))
      if (misplaced !== undefined) throw new TypeError(`Option "${misplaced}" belongs in acquire's second argument`)
      const ignored = NOT_FOR_CALLERS.find((name) => Reflect.get(turn, name) !== undefined)
      if (ignored !== undefined) {
        throw new TypeError(`A request has userId, titleId, turnId, data and working. It cannot have "${ignored}".`)
      }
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

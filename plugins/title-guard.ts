import type { RouteGenericInterface } from 'fastify'
import { createGuard, type Guard } from './guard/index.js'
import { callback, readOptions } from '../core/common/options.js'
import type { Store } from '../core/runtime/runtime.js'
import type { TitleGuardOptions, TurnId } from '../core/title-queue/types.js'

/** Takes nothing, so it has nothing to give back: the hold may end while the handler runs. */
export function titleGuard<Route extends RouteGenericInterface> (
  store: Store, assertHolder: (turn: TurnId) => Promise<void>, options: TitleGuardOptions<Route>
): Guard {
  const { turn } = readOptions(options, { turn: callback<TitleGuardOptions<Route>['turn']>() }, {})
  return createGuard<Route>(store.lifecycle, async (request) => assertHolder(await turn(request)))
}

import type { RouteGenericInterface } from 'fastify'
import type { Key } from '../../core/common/keys.js'
import type { Dedupe as CoreDedupe, DedupeWorkOptions } from '../../core/dedupe/types.js'
import type { Guard, GuardRequest } from '../guard/index.js'

export interface DedupeGuardOptions<Route extends RouteGenericInterface = RouteGenericInterface>
  extends DedupeWorkOptions {
  /** The header that holds the ID, or a function that gives it. Default: `'idempotency-key'`. */
  id?: string | ((request: GuardRequest<Route>) => Key | undefined | Promise<Key | undefined>) | undefined
  /** Whether a request with no ID gets `ID_REQUIRED`. Default: false, which lets it pass untouched. */
  required?: boolean | undefined
  /** Whose ID it is, usually the user, or `'public'`. A guard that shares or keeps responses must have one. */
  scope?: 'public' | ((request: GuardRequest<Route>) => Key | Promise<Key>) | undefined
  /**
   * What must be equal in duplicates, or else they get `ID_REUSED`. With `false`, nothing is compared.
   * Default: the path, the query and the body.
   */
  fingerprint?: false | ((request: GuardRequest<Route>) => unknown) | undefined
  /** The status of `DUPLICATE`. Default: 409 where the ID is the `Idempotency-Key` header, and otherwise 429. */
  statusCode?: number | undefined
}

/** Defaults for every guard and every `run`. */
export type DedupeOptions = Omit<DedupeGuardOptions, 'commit'>

/** Runs the work for an ID once, however many ask for it and wherever they do. */
export interface Dedupe extends CoreDedupe {
  /**
   * The guard for payments: `share` with `required`, `keep: '24h'`, `wait: '30s'` and `commit: 'start'`, so the
   * handler runs at most once for a key. It needs a `scope`, here or on the plugin.
   */
  idempotent<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
  /** A guard that refuses duplicates in flight with `DUPLICATE`. With `keep`, later ones get the first response. */
  reject<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
  /** A guard that makes a duplicate wait for the first response. It needs a `scope`, here or on the plugin. */
  share<Route extends RouteGenericInterface = RouteGenericInterface> (options?: DedupeGuardOptions<Route>): Guard
}

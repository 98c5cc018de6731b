import { AsyncLocalStorage } from 'node:async_hooks'
import { context, createContextKey } from '@opentelemetry/api'
import type { Test } from 'tap'
import type { Backend, Options, Setup } from '../support/backends.js'

export const storage = new AsyncLocalStorage<string>()
const USER = createContextKey('user')

/** Calls `fn` in the context of `user`, both in an AsyncLocalStorage and in OpenTelemetry's, whose SDK must be on. */
export function as<T> (user: string, fn: () => T): T {
  return storage.run(user, () => context.with(context.active().setValue(USER, user), fn))
}

/** Whose context this is. It names both if the two disagree. */
export function who (): string {
  return [...new Set([storage.getStore(), context.active().getValue(USER)])].map(String).join(' and ')
}

/** An app that was booted in the context `'boot'`. */
export function boot (t: Test, backend: Backend, options?: Options, setup?: Setup) {
  return as('boot', () => backend.app(t, options, setup))
}

/** Resolves with the context in which a listener of `signal` runs. */
export function contextOfAbort (signal: AbortSignal): Promise<string> {
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(who())))
}

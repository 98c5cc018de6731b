import { rowId } from '../common/database.js'
import { InvalidOption } from '../common/errors.js'
import { type Key, toKey } from '../common/keys.js'
import type { DedupeEntry, DedupeState } from './types.js'

/** A request's values for the constraints of its route, such as `{ host: 'a.example' }`. */
export type Constraints = Record<string, string>

/** What tells one piece of work from every other. */
export type WorkName = Omit<DedupeEntry, keyof DedupeState>

type Parts = [id: string] | [route: string, scope: string, id: string, constraints?: Constraints]

/** With an ID, these name one piece of work, as an operator gives them. */
export interface Place {
  route: string | undefined
  scope: unknown
  constraints: Constraints | undefined
}

/**
 * Gives the constraints of each key that an operator may mean by `route` and the `given` ones. Gives nothing if none
 * were given although the route needs them.
 */
export type FindConstraints = (route: string, given: Constraints | undefined) => Constraints[] | undefined

/** The store's key for an ID of `run`, or for one of a route and a scope. JSON keeps the parts apart. */
export function keyOf (...parts: Parts): string {
  return JSON.stringify(parts)
}

/** The key of a guard's ID. Without constraints it has no part for them. */
export function keyOfGuard (route: string, scope: string, id: string, constraints: Constraints | undefined): string {
  const entries = constraints === undefined ? [] : Object.entries(constraints)
  if (entries.length === 0) return keyOf(route, scope, id)
  return keyOf(route, scope, id, Object.fromEntries(entries.sort(([a], [b]) => a < b ? -1 : 1)))
}

/** What outside services and the rows in PostgreSQL know a piece of work by. `key` is that of its first guard. */
export function workIdOf (namespace: string, key: string): string {
  return rowId('work', namespace, key)
}

/** The same key without its constraints, as the releases before 2.0 had it. The two keys share a hash tag. */
export function olderKeyOf (key: string): string {
  const end = key.lastIndexOf(']') + 1
  if (key[end - 2] !== '}') return key
  const [route, scope, id]: [string, string, string] = JSON.parse(key.slice(0, end))
  return keyOf(route, scope, id) + key.slice(end)
}

/** A request's second guard with the same ID gets a key of its own, or the request would be its own duplicate. */
export function keyAfter (key: string): string {
  return `${key}+`
}

/**
 * Gives the keys that an operator means. A route can have up to three guards with the same ID, so it has three keys for
 * each of `constraints`.
 */
export function keysFor (id: Key, place: Place, constraints: Constraints[]): string[] {
  const name = toKey(id, 'The ID')
  const { route } = place
  if (route !== undefined) {
    const scope = place.scope === undefined ? 'public' : toKey(place.scope, 'The scope')
    return constraints
      .map((values) => keyOfGuard(route, scope, name, values))
      .flatMap((key) => [key, keyAfter(key), keyAfter(keyAfter(key))])
  }
  for (const option of ['scope', 'constraints'] as const) {
    if (place[option] === undefined) continue
    throw new InvalidOption(`Option "${option}" needs "route", since it is only for the IDs of guards`)
  }
  return [keyOf(name)]
}

/** Gives nothing for a key that `keysFor` cannot give, such as one that a guard makes for other request headers. */
export function readKey (key: string): WorkName | undefined {
  const [, json] = /^(.*\])\+{0,2}$/s.exec(key) ?? []
  if (json === undefined) return undefined
  const parts: Parts = JSON.parse(json)
  if (parts.length === 1) return { id: parts[0] }
  const [route, scope, id, constraints] = parts
  return { id, route, scope, ...constraints !== undefined && { constraints } }
}

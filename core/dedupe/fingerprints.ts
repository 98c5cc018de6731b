// A fingerprint tells whether two callers with one ID ask for the same. It is `[=]<digest>[,<exact>]`, which is part
// of the stored format.
//
// `digest` is what the releases before 2.0 compared, so it also finds their records. `exact` is there for the few
// requests of which that tells too little.

/** Stands for the digest of a body that is streamed. The releases before 2.0 stored a random token there. */
export const NO_DIGEST = '?'

const DIGEST_LENGTH = 43

/**
 * Starts the fingerprint of a route that has no constraints but shares its path with routes that do. Before 2.0 they
 * all stored under that route's key, so only this shows that a record is its own. claim.lua reads it too.
 */
export const OF_DEFAULT_ROUTE = '='

export function withExact (digest: string, exact: string): string {
  return `${digest},${exact}`
}

function partsOf (fingerprint: string): string[] {
  return fingerprint.slice(fingerprint.startsWith(OF_DEFAULT_ROUTE) ? 1 : 0).split(',')
}

/** The part that tells the most. Where no record is from an older release, comparing this is enough. */
export function strictPartOf (fingerprint: string): string {
  return partsOf(fingerprint).at(-1) ?? ''
}

/** Whether a caller with `fingerprint` may be the one that left `stored`. An empty digest matches any other. */
export function mayBeSame (fingerprint: string, stored: string): boolean {
  if (fingerprint === stored) return true
  const [digest, exact] = partsOf(fingerprint)
  const [storedDigest = '', storedExact] = partsOf(stored)
  if (exact !== undefined && storedExact !== undefined) return exact === storedExact
  if (digest === '' || storedDigest === '') return true
  return digest === NO_DIGEST ? storedDigest.length !== DIGEST_LENGTH : digest === storedDigest
}

import { randomInt } from 'node:crypto'

const { SEED = '1' } = process.env

/** The seed of every property test. It is fixed, so that a run fails only for a change. `SEED` gives another. */
export const seed = SEED === 'random' ? randomInt(2 ** 31) : Number(SEED)

if (!Number.isInteger(seed)) throw new Error(`SEED must be a whole number or "random", not "${SEED}".`)

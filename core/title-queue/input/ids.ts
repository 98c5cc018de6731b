import { describe, InvalidId } from '../../common/errors.js'
import { toKey } from '../../common/keys.js'
import type { TitleData, TurnId } from '../types.js'
import { toWho } from './who.js'

const MAX_DATA_BYTES = 4096

/** The form in which an ID is stored and compared. */
export function tidy (id: string): string {
  return id.trim().normalize('NFC')
}

/** Folds an ID's case by way of upper case, so that ß and ss, or σ and ς, are alike too. */
export function foldCase (id: string): string {
  return id.toUpperCase().toLowerCase().normalize('NFC')
}

/** An ID in the form in which the queue compares it. */
export function toId (value: unknown, name: string): string {
  return toKey(typeof value === 'string' ? tidy(value) : value, name)
}

/** Gives the `who` of a turn, which who.ts describes. */
export function whoOf ({ userId, turnId }: TurnId): string {
  return toWho(toId(userId, 'userId'), turnId === undefined ? undefined : toId(turnId, 'turnId'))
}

export function toFence (fence: unknown): number | undefined {
  if (fence === undefined || (typeof fence === 'number' && Number.isSafeInteger(fence))) return fence
  throw new InvalidId(`fence must be a safe integer, not ${describe(fence)}`)
}

/** Gives JSON, or `''` for no data. Data usually comes from a client, so a fault is a 400 as for an ID. */
export function encodeData (data: unknown): string {
  if (data === undefined) return ''
  let json: string | undefined
  try {
    json = JSON.stringify(data)
  } catch (cause) {
    throw new InvalidId('data must be JSON, so it cannot hold a cycle or a BigInt', { cause })
  }
  if (json === undefined) throw new InvalidId(`data must be JSON, not ${describe(data)}`)
  const bytes = Buffer.byteLength(json)
  if (bytes > MAX_DATA_BYTES) throw new InvalidId(`data must be at most ${MAX_DATA_BYTES} bytes of JSON, not ${bytes}`)
  return json
}

export function decodeData (json: string): TitleData | undefined {
  return json === '' ? undefined : JSON.parse(json)
}

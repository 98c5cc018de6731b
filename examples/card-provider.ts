// Stands in for a card provider that takes an idempotency key. Like a real one, it makes one charge for each key.
import { setTimeout as sleep } from 'node:timers/promises'

const chargeIds = new Set<string>()

export async function chargeCard (cents: number, { idempotencyKey }: { idempotencyKey: string }): Promise<string> {
  const chargeId = `ch_${idempotencyKey}`
  if (!chargeIds.has(chargeId)) console.log(`The provider charges a card ${cents} cents`)
  chargeIds.add(chargeId)
  await sleep(200)
  return chargeId
}

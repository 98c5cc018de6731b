// Stands in for a card provider that takes an idempotency key. Like a real one, it makes one charge for each key.
import { setTimeout as sleep } from 'node:timers/promises'

export interface Charge {
  id: string
  cents: number
}

const charges = new Map<string, Charge>()

export async function chargeCard (cents: number, { idempotencyKey }: { idempotencyKey: string }): Promise<Charge> {
  const charge = charges.get(idempotencyKey) ?? { id: `ch_${idempotencyKey}`, cents }
  if (!charges.has(idempotencyKey)) console.log(`The provider charges a card ${cents} cents`)
  charges.set(idempotencyKey, charge)
  await sleep(200)
  return charge
}

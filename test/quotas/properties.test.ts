// backends: all
// Random takes, refunds and settlements against the models. They go to the backend, whose answers have the store's
// own time, so nothing depends on how fast the machine is.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyInstance } from 'fastify'
import type { Change, Changed, Limit, Verdict } from '../../core/quotas/backend.js'
import { readTakeOptions } from '../../core/quotas/options.js'
import { Settlement } from '../../core/quotas/settlement.js'
import { storeOf } from '../../plugins/store.js'
import { Random } from '../faults/random.js'
import { eachBackend } from '../support/backends.js'
import { seed } from '../support/seed.js'
import { Bucket, Fixed, Hours, type Model, Sliding, type Use } from './models.js'

const KEYS = 12
const STEPS = 300

interface Budget {
  options: { algorithm: string, limit: number, burst?: number }
  model: Model
}

/** A use that may still be settled. Each list has an entry for each limit. */
interface Taken {
  settlement: Settlement
  limits: Limit[]
  /** What it was charged at different times, less what was given back. */
  parts: Use[][]
  paid: number[]
  settled: boolean
}

const whole = (random: Random, low: number, high: number) => Math.floor(random.between(low, high + 1))

const kinds: Record<string, (random: Random) => Budget> = {
  fixed (random) {
    const window = whole(random, 20, 300)
    return { options: { algorithm: 'fixed', limit: whole(random, 5, 30), window }, model: new Fixed(window) }
  },
  sliding (random) {
    const window = whole(random, 20, 600)
    return { options: { algorithm: 'sliding', limit: whole(random, 5, 60), window }, model: new Sliding(window) }
  },
  bucket (random) {
    const [window, limit, burst] = [whole(random, 20, 300), whole(random, 1, 20), whole(random, 4, 20)]
    return { options: { algorithm: 'bucket', limit, window, burst }, model: new Bucket(window) }
  },
  /** Its hour ends during the run. */
  calendar (random) {
    const anchor = new Date(Date.now() + whole(random, 100, 800))
    const options = { algorithm: 'calendar', limit: whole(random, 30, 60), period: 'hour', anchor }
    return { options, model: new Hours(anchor.getTime()) }
  }
}

/** Gives `amount` back from `parts`, which has the newest first. */
function giveBack (model: Model, parts: Use[], amount: number, at: number): void {
  for (const part of parts) {
    const share = Math.min(amount, part.amount)
    model.giveBack(part, share, at)
    amount -= share
  }
}

/** One key's random life. `seen` counts what happened in it. */
async function live (app: FastifyInstance, key: string, random: Random, budgets: Budget[], seen): Promise<void> {
  const { store, backends } = storeOf(app, 'the test')
  const backend = backends.quotas('quota').budgets
  const unsettled: Taken[] = []
  let answer: { changes: readonly Change[], changed: Changed } | undefined
  async function send (changes: readonly Change[]): Promise<Changed> {
    answer = { changes, changed: await backend.settle(key, changes) }
    return answer.changed
  }
  const limitsAt = (cost: () => number) => {
    const limits = budgets.map(({ options }) => ({ ...options, cost: cost() }))
    return readTakeOptions(limits.length === 1 ? limits[0] : { limits: { ...limits } }).limits
  }

  function checkReadings ({ time, readings }: Verdict): void {
    for (const [index, { used, resetInMs }] of readings.entries()) {
      const { model } = budgets[index]
      const [least, most] = model.used(time)
      assert.ok(least <= used && used <= most, `${used} is counted, where the model has ${least} to ${most}`)
      if (used === 0) continue
      assert.equal(model.used(time + resetInMs)[0], 0, 'something still counts at the reset')
      assert.ok(model.used(Math.max(time, time + resetInMs - 1))[1] > 0, 'the reset is late')
    }
  }

  function checkRefusal ({ time, readings }: Verdict): void {
    const refusing = readings.filter(({ limit, used }) => used + limit.cost > limit.capacity)
    assert.ok(refusing.length > 0, 'a use that fitted was refused')
    for (const reading of refusing.filter(({ limit }) => limit.cost <= limit.capacity)) {
      const { model } = budgets[readings.indexOf(reading)]
      const room = reading.limit.capacity - reading.limit.cost
      assert.ok(model.used(time + reading.roomInMs)[0] <= room, 'a retry at that time would not fit')
      assert.ok(model.used(time + reading.roomInMs - 1)[1] > room, 'an earlier retry would fit')
    }
  }

  async function take (): Promise<void> {
    const limits = limitsAt(() => random.chance(0.03) ? 100 : whole(random, 0, 4))
    const verdict = await backend.take(key, { limits, skippable: false })
    const uses = limits.map(({ cost, limit }) => ({ at: verdict.time, amount: cost, limit }))
    for (const [index, { model }] of budgets.entries()) {
      model.asked(verdict.time, limits[index].limit)
      if (!verdict.allowed) continue
      if (uses[index].amount > 0) model.count(uses[index])
      assert.ok(model.used(verdict.time)[0] <= limits[index].capacity, 'a use was allowed over the limit')
    }
    checkReadings(verdict)
    const settlement = new Settlement(key, verdict, store.lifecycle, send)
    const [parts, paid] = [uses.map((use) => [use]), limits.map(({ cost }) => cost)]
    if (verdict.allowed) unsettled.push({ settlement, limits, parts, paid, settled: false })
    else checkRefusal(verdict)
    seen[verdict.allowed ? 'allowed' : 'refused']++
  }

  async function settle (): Promise<void> {
    const age = random.chance(0.7) ? 0 : whole(random, 0, unsettled.length - 1)
    const taken = unsettled.at(-1 - age)
    const { settlement, limits, parts, paid, settled } = taken
    const isRefund = !settled && random.chance(0.4)
    if (isRefund || random.chance(0.3)) unsettled.splice(-1 - age, 1)
    taken.settled = true
    seen[isRefund ? 'refunded' : settled ? 'settled again' : 'settled']++

    const costs = limits.map(() => isRefund ? 0 : whole(random, 0, 8))
    answer = undefined
    await (isRefund ? settlement.refund() : settlement.settle(costs))
    if (answer === undefined) return assert.ok(costs.every((cost, index) => cost <= paid[index]), 'an excess was lost')
    const { changes, changed: { time: at, results } } = answer
    for (const [index, limit] of limits.entries()) {
      const { model } = budgets[index]
      const [leastBefore, mostBefore] = model.used(at)
      if (costs[index] > paid[index]) {
        parts[index].unshift({ at, amount: costs[index] - paid[index], limit: limit.limit })
        model.count(parts[index][0])
      } else {
        giveBack(model, parts[index], paid[index] - costs[index], at)
      }
      const [least, most] = model.used(at)
      const moved = results.reduce((sum, { amount }, i) => changes[i].limit === limit ? sum + amount : sum, 0)
      assert.ok(least - mostBefore <= moved && moved <= most - leastBefore, `the count cannot have moved by ${moved}`)
      paid[index] += moved
    }
  }

  for (let step = 0; step < STEPS; step++) {
    if (random.chance(0.3)) await sleep(random.chance(0.03) ? 150 : whole(random, 1, 12))
    if (random.chance(0.02)) random.pick(budgets).options.limit = whole(random, 4, 40)
    if (random.chance(0.005)) {
      await backend.reset(key)
      for (const { model } of budgets) model.reset()
    }
    if (unsettled.length > 0 && random.chance(0.35)) await settle()
    else await take()
    if (random.chance(0.3)) checkReadings(await backend.peek(key, limitsAt(() => 1)))
  }
}

eachBackend((t, backend) => {
  for (const names of [...Object.keys(kinds).map((name) => [name]), Object.keys(kinds)]) {
    t.test(`${names.join(' with ')} counts as the model does (SEED=${seed})`, async (t) => {
      const app = await backend.app(t)
      const seen = { allowed: 0, refused: 0, refunded: 0, settled: 0, 'settled again': 0 }
      await Promise.all(Array.from({ length: KEYS }, (_, key) => {
        const random = new Random(`${seed} ${names.join()} ${key}`)
        return live(app, `key ${key}`, random, names.map((name) => kinds[name](random)), seen)
      }))
      t.ok(Object.values(seen).every((count) => count >= 50), `each step came often: ${JSON.stringify(seen)}`)
    })
  }
})

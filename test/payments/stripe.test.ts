// The real stripe client pays through a faulty balancer to two app processes.
// docs/internals/fault-testing.md gives the method.
import { mkdtempSync, rmSync } from 'node:fs'
import { Agent } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import Stripe from 'stripe'
import t, { type Test } from 'tap'
import { startApp } from '../support/apps.js'
import { bundleApp } from '../support/bundle.js'
import { startProcess, until } from '../support/processes.js'
import { HOST, startRedis } from '../support/redis.js'
import type { Trap } from './app.js'
import { audit, type Result } from './audit.js'
import { Balancer } from './balancer.js'

const PAYMENTS_FOR_EACH_FAULT = 200
const CUSTOMERS = 8
const PAUSE_MS = 10

const kill = (step: Trap['step']): Trap => ({ step, signal: 'SIGKILL' })

/** The test holds this customer's lock meanwhile, so that a payment is waiting for it when the app closes. */
const RESTART: Trap = { step: 'began', signal: 'SIGTERM', customer: 'cus_0' }

interface Plan {
  guard: 'idempotent' | 'keep' | 'rerun'
  /** They hit the two apps in turn, so two restarts in a row are a rolling one. */
  faults: Trap[]
  maxNetworkRetries: number
}

async function pay (stripe: Stripe, number: number): Promise<Result> {
  const [key, amount] = [`order-${number}`, 100 + number]
  const payment = { amount, currency: 'eur', customer: `cus_${number % CUSTOMERS}` }
  return stripe.paymentIntents.create(payment, { idempotencyKey: key })
    .then(({ id }) => ({ key, amount, id }), (error) => ({ key, amount, code: error.code ?? error.type }))
}

async function runPayments (t: Test, { guard, faults, maxNetworkRetries }: Plan) {
  const folder = mkdtempSync(join(tmpdir(), 'coordination-payments-'))
  t.teardown(() => rmSync(folder, { recursive: true }))
  const redis = await startRedis()
  t.teardown(redis.stop)
  const { locks } = await startApp(t, { redis: redis.url })
  // One of the locks that the handler needs after its charge is always busy, and the others are now and then.
  await locks.acquire('printer:0')

  const env = { REDIS_URL: redis.url, FOLDER: folder, GUARD: guard }
  const program = await bundleApp(new URL('app.ts', import.meta.url), folder)
  const start = () => startProcess(t, program, env)
  const apps = await Promise.all([start(), start()])
  const balancer = new Balancer(() => apps.map(({ port }) => port))
  const port = await balancer.start()
  t.teardown(() => balancer.stop())
  const httpAgent = new Agent({ keepAlive: true })
  t.teardown(() => httpAgent.destroy())
  const stripe = new Stripe('sk_test_loopback', {
    host: HOST, port, protocol: 'http', telemetry: false, httpAgent, maxNetworkRetries
  })

  const payments: Promise<Result>[] = []
  async function startPayments (): Promise<void> {
    for (let i = 0; i < PAYMENTS_FOR_EACH_FAULT; i++) {
      payments.push(pay(stripe, payments.length))
      await sleep(PAUSE_MS)
    }
  }

  const exits: (string | number)[] = []
  for (const [index, trap] of faults.entries()) {
    const victim = apps[index % 2]
    const lease = trap.customer === undefined ? undefined : await locks.acquire(`customer:${trap.customer}`)
    victim.send(trap)
    await victim.message()
    await Promise.all([startPayments(), (async () => {
      await until(() => !victim.running, 60_000)
      exits.push(victim.child.signalCode ?? victim.child.exitCode)
      await lease?.release()
      apps[index % 2] = await start()
    })()])
  }

  const results = await Promise.all(payments)
  // A handler whose client has left could still charge, so the books are read only once the apps have closed.
  await Promise.all(apps.map((app) => app.stop()))
  const succeeded = new Set(results.filter(({ id }) => id !== undefined).map(({ key }) => key))
  const { broken, cases } = audit(folder, results)
  const succeededAfterDrop = [...balancer.droppedSuccesses].filter((key) => succeeded.has(key)).length
  return { results, exits, broken, cases: { ...cases, succeededAfterDrop, hangUps: balancer.hangUps } }
}

const timeout = 240_000
t.setTimeout(3 * timeout)

t.test('no key is charged twice, and work that did not reach its commit is paid by a retry', { timeout }, async (t) => {
  const faults = [
    kill('checking'), kill('committed'), RESTART, RESTART, kill('charged'),
    kill('began'), RESTART, RESTART, kill('committing'), kill('answered')
  ]
  const { results, exits, broken, cases } = await runPayments(t, { guard: 'idempotent', faults, maxNetworkRetries: 6 })

  t.equal(results.length, 2000)
  t.strictSame(exits, faults.map(({ signal }) => signal === 'SIGKILL' ? signal : 0))
  for (const [name, payments] of Object.entries(broken)) t.strictSame(payments, [], `${name}: none`)
  for (const [name, count] of Object.entries(cases)) t.ok(count > 0, `${name}: ${count}`)
  t.ok(cases.succeeded > results.length / 2, 'most payments succeed')
})

t.test('the audit catches rerun, which charges again after a failure', { timeout }, async (t) => {
  const { broken } = await runPayments(t, { guard: 'rerun', faults: [RESTART], maxNetworkRetries: 2 })
  for (const name of ['chargedTwice', 'successWithoutItsCharge']) {
    t.ok(broken[name].length > 0, `${name}: ${broken[name].length}`)
  }
})

t.test('keep alone charges nobody twice, and the audit catches the payments that it leaves', { timeout }, async (t) => {
  const { broken, cases } = await runPayments(t, { guard: 'keep', faults: [RESTART], maxNetworkRetries: 2 })
  t.ok(cases.lockBusyAfterCharge > 0, 'some handlers failed with a 409 after their charge')
  t.strictSame([broken.chargedTwice, broken.successWithoutItsCharge], [[], []])
  for (const name of ['notPaidByRetry', 'unpaidAndNotTold']) {
    t.ok(broken[name].some(({ code }) => code === 'FST_COORD_CLOSING'), `${name}: a restart's refusal is replayed`)
  }
})

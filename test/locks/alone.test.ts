import t from 'tap'
import { RedisLocks } from '../../core/locks/redis.js'
import { makeTicket, placeholderOf } from '../../core/locks/ticket.js'
import { Batch } from '../../core/store/redis/batches/batch.js'
import { Call } from '../../core/store/redis/call.js'
import { startRedis } from '../support/redis.js'

const HOUR = 3_600_000
const terms = { permits: 1, ttl: HOUR, owner: 'a "quoted" \\ owner/é' }
const [ticket, other] = ['a', 'b'].map((letter) => makeTicket(letter.repeat(32), terms))
const tag = { prefix: '', fenceCounter: 'counter' }

const server = await startRedis()
t.teardown(server.stop)
const client = server.client()

/** Runs the one call that `ask` makes as a batch, by way of the shortcut or without it. */
async function run (ask, viaShortcut, { number = '5', deadline = Date.now() + HOUR } = {}) {
  let call
  const callOn = (operation, _space, key, args) => {
    call = new Call(viaShortcut ? operation : { ...operation, shortcut: undefined }, tag, [key], args)
    return call.promise
  }
  void ask(new RedisLocks({ callOn }, 'lock'))
  const batch = new Batch(call, tag)
  batch.add(call)
  const keys = batch.keys('receipt')
  const args = batch.encode({ number, deadline, receiptLife: String(2 * HOUR), channels: 'c:', sender: 'bbbbbbbbbb' })
  return JSON.parse(await client.eval(batch.script.source, keys.length, ...keys, ...args))
}

const acquire = (who, maxWaiters) => (locks) => locks.acquire('lock', who, terms, maxWaiters)
const calls = {
  try: acquire(ticket, 0),
  wait: acquire(ticket, Number.MAX_SAFE_INTEGER),
  release: (locks) => locks.release('lock', ticket, false)
}

const hold = (who) => client.set('lock', `1000000000000000${who}`, 'PX', HOUR)
const locks = {
  free: () => {},
  own: () => hold(ticket),
  foreign: () => hold(other),
  revoked: () => hold(placeholderOf(ticket)),
  contended: () => hold(ticket).then(() => run(acquire(other, 1), false, { number: '1' }))
}
const receipts = [null, '4[1,false,true]', '5[1,false,"first"]', '10[1,false,true]', '5']
const counters = [null, '1000000000000000', '9000000000000000']

/** The reply and all that is stored. Times and fences that come from the clock, and lives, are given in hours. */
async function outcomeOf (reply) {
  const stored = []
  for (const key of (await client.keys('*')).sort()) {
    const values = await client.type(key) === 'zset' ? await client.zrange(key, 0, -1) : [await client.get(key)]
    stored.push([key, values.sort(), await client.pttl(key)])
  }
  const hours = (ms) => `<${Math.round(ms / HOUR)} h>`
  return JSON.stringify([reply, stored])
    // The fences of a scene start with 1000 or 9000, and stay exact.
    .replace(/(?<!\d)(?![19]000)(\d{13})(\d{3})?(?!\d)/g, (_, ms, rest = '') => hours(ms - Date.now()) + rest.length)
    .replace(/(?<!\d)\d{7}(?!\d)/g, hours)
    .replace(/",\d+\]\]\]/g, '",<how long the next holder was silent>]]]')
}

async function scene ({ call, lock, receipt, counter, late, full }, viaShortcut) {
  await client.config('SET', 'maxmemory', '0')
  await client.flushall()
  await locks[lock]()
  await client.del('receipt', 'counter')
  if (receipt !== null) await client.set('receipt', receipt, 'PX', 2 * HOUR)
  if (counter !== null) await client.set('counter', counter)
  if (full) await client.config('SET', 'maxmemory', '1')
  return outcomeOf(await run(calls[call], viaShortcut, late ? { deadline: 0 } : {}))
}

t.test('a lone call has the same reply and leaves the same keys, with the shortcut or without', async (t) => {
  const choices = {
    call: Object.keys(calls),
    lock: Object.keys(locks),
    receipt: receipts,
    counter: counters,
    late: [false, true],
    full: [false, true]
  }
  const cases = Object.entries(choices).reduce((partial, [name, values]) => {
    return partial.flatMap((chosen) => values.map((value) => ({ ...chosen, [name]: value })))
  }, [{}])
  const different = []
  for (const chosen of cases) {
    const [short, general] = [await scene(chosen, true), await scene(chosen, false)]
    if (short !== general) different.push({ ...chosen, short, general })
  }
  t.strictSame(different.slice(0, 3), [])
})

t.test('a write that Redis refuses gives the same error either way', async (t) => {
  await client.config('SET', 'maxmemory', '0')
  await client.flushall()
  await locks.own()
  await client.acl('SETUSER', 'default', '-set', '-del')
  t.teardown(() => client.acl('SETUSER', 'default', '+@all'))
  for (const ask of Object.values(calls)) {
    const [short, general] = await Promise.all([true, false].map((way) => run(ask, way).catch(String)))
    t.match(general, /^ReplyError/)
    t.equal(short, general)
  }
})

t.test('the shortcut answers for a free lock, with the fence that it stores', async (t) => {
  await client.config('SET', 'maxmemory', '0')
  await client.flushall()
  await client.config('RESETSTAT')
  const [time, , fence] = await run(calls.try, true, { number: '1' })
  t.strictSame(await client.mget('lock', 'counter'), [fence + ticket, fence])
  t.equal(Math.floor(fence / 1000), time)
  t.equal((await run(calls.release, true, { number: '2' }))[2], true)
  t.match(await client.info('commandstats'), /cmdstat_set:calls=4,/, 'batch.lua would write each receipt twice')
})

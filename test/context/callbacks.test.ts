// backends: all
import { setTimeout as sleep } from 'node:timers/promises'
import fastifyRequestContext, { requestContext } from '@fastify/request-context'
import Fastify from 'fastify'
import tap from 'tap'
import { redlockPlugin } from '../../index.js'
import { deferred, ignore } from '../../core/common/promises.js'
import { behind } from '../../plugins/title-queue.js'
import { eachBackend } from '../support/backends.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { startSdk } from '../telemetry/sdk.js'
import { granted, turn } from '../title-queue/support.js'
import { as, boot, contextOfAbort, storage, who } from './support.js'

declare module '@fastify/request-context' {
  interface RequestContextData { user: string }
}

const USERS = ['ana', 'ben', 'cy']
const spans: string[] = []
startSdk({
  onStart: (span) => void spans.push(`${span.name} starts as ${who()}`),
  onEnd: (span) => void spans.push(`${span.name} ends as ${who()}`)
})

/** Options of a queue whose callbacks note the contexts that they run in. */
function notingOptions () {
  const seen = new Set<string>()
  const noting = (name: string, result: number) => () => {
    seen.add(`${name} ${who()}`)
    return result
  }
  const options = {
    onChange: noting('onChange', 0),
    prepare: noting('prepare', 0)
  }
  return { seen, options, allInBoot: Object.keys(options).map((name) => `${name} boot`) }
}

eachBackend((t, backend) => {
  t.test('the callbacks and listeners of a queue run in the context of the boot', async (t) => {
    const { seen, options, allInBoot } = notingOptions()
    const { titleQueue: queue } = await boot(t, backend, { titleQueue: options })
    as('admin', () => behind(queue).queue.controls.onActivity(() => seen.add(`watch ${who()}`)))
    await Promise.all(USERS.map((user) => as(user, () => queue.run(turn(user, user), ignore))))
    t.same([...seen].sort(), [...allInBoot, 'watch boot'])
  })

  t.test('the terms of a turn are asked for in the context of the caller that requests it', async (t) => {
    const seen: string[] = []
    const noting = (titleId: string): number => seen.push(`${titleId} ${who()}`) * 1000
    const { titleQueue: queue } = await boot(t, backend, { titleQueue: { hold: noting, capacity: noting } })
    await Promise.all(USERS.map((user) => as(user, () => queue.request(turn(user, user)))))
    t.same(seen, USERS.flatMap((user) => Array(2).fill(`${user} ${user}`)))
  })

  t.test('a queue that was made inside a request keeps nothing of that request', async (t) => {
    const { seen, options, allInBoot } = notingOptions()
    const app = await boot(t, backend)
    const queue = as('maker', () => app.createTitleQueue('late', options))
    as('admin', () => behind(queue).queue.controls.onActivity(() => seen.add(`watch ${who()}`)))
    await Promise.all(USERS.map((user) => as(user, () => queue.run(turn(user), ignore))))
    t.same([...seen].sort(), [...allInBoot, 'watch boot'])
  })

  t.test('a context that one callback enters does not reach the next', async (t) => {
    const seen: string[] = []
    const enter = ({ userId }: { userId: string }): void => {
      seen.push(who())
      storage.enterWith(userId)
    }
    const { titleQueue: queue } = await boot(t, backend, { titleQueue: { onChange: enter, prepare: enter } })
    await Promise.all(USERS.map((user) => queue.run(turn(user), ignore)))
    await until(() => seen.length === 4 * USERS.length)
    t.same([...new Set(seen)], ['boot'])
  })

  t.test('the function of a run has its caller\'s context after a wait', async (t) => {
    const { locks, titleQueue, dedupe } = await boot(t, backend)
    const work = (): Promise<string> => sleep(5, who())
    const runs = {
      lock: () => locks.run('k', work),
      keys: () => locks.run(['a', 'b'], work),
      title: (user: string) => titleQueue.run(turn(user), work),
      duplicate: () => dedupe.run('id', work, { onDuplicate: 'share' }).then(who)
    }
    for (const [name, run] of Object.entries(runs)) {
      t.same(await Promise.all(USERS.map((user) => as(user, () => run(user)))), USERS, name)
    }
  })

  t.test('the span of a shared wait starts and ends in the context of its own caller', async (t) => {
    const { dedupe } = await boot(t, backend)
    spans.length = 0
    await Promise.all(USERS.map((user) => as(user, () => dedupe.run('id', () => sleep(20), { onDuplicate: 'share' }))))
    t.same(spans.sort(), ['ends as ben', 'ends as cy', 'starts as ben', 'starts as cy'].map((s) => `wait claim ${s}`))
  })

  t.test('every term of a leader has the context of the call of lead', async (t) => {
    const { locks } = await boot(t, backend)
    const lease = await as('ana', () => locks.acquire('k'))
    const terms: string[] = []
    const abort = deferred<string>()
    const leadership = as('leader', () => locks.lead('k', ({ signal }) => {
      if (terms.push(who()) === 2) return contextOfAbort(signal).then(abort.resolve)
    }, { ttl: 500 }))
    await as('ana', () => lease.release())
    await until(() => terms.length === 2)
    await as('ben', () => leadership.stop())
    t.same([terms, await abort.promise], [['leader', 'leader'], 'boot'])
  })

  t.test('abort listeners run in the context of the boot, whoever causes the abort', async (t) => {
    const app = await boot(t, backend, { closeTimeout: 50, titleQueue: { hold: (id) => id === 'short' ? 300 : '1m' } })
    const { locks, dedupe, titleQueue } = app
    const seen: Record<string, string> = {}
    const started = new Set<string>()
    const listen = (name: string) => async ({ signal }: { signal: AbortSignal }): Promise<void> => {
      started.add(name)
      seen[name] = await contextOfAbort(signal)
    }

    const lent = await as('ana', () => locks.acquire('lent'))
    const set = await as('ana', () => locks.acquire(['a', 'b']))
    as('ana', () => [
      listen('released by handle')(lent),
      listen('set')(set),
      locks.run('long', listen('maxHold'), { maxHold: 300 }),
      dedupe.run('slow', listen('claim'), { timeout: 300 }),
      titleQueue.run(turn('ana'), listen('kicked')),
      titleQueue.run(turn('ana', 'short'), listen('expired')),
      locks.run('closing', listen('lease at close')),
      dedupe.run('closing', listen('claim at close')),
      titleQueue.run(turn('ana', 'closing'), listen('hold at close')),
      locks.acquire('idle').then(listen('idle lease at close'))
    ]).forEach((call) => call.catch(ignore))
    await until(() => started.size === 10)

    await as('ben', async () => {
      await locks.acquire('sets the timer', { ttl: 20, renew: false }).catch(ignore)
      for (const { handle } of [lent, ...set.leases.values()]) await (await locks.restore(handle))?.release()
      await titleQueue.kick(turn('ana'))
      await until(() => Object.keys(seen).length === 6)
      await app.close()
    })
    t.same(seen, Object.fromEntries([...started].map((name) => [name, 'boot'])))
  })

  t.test('a reader that finds a signal overdue does not lend its context to the listeners', async (t) => {
    const { locks, titleQueue } = await boot(t, backend, { titleQueue: { hold: 300 } })
    const lease = await as('ana', () => locks.acquire('k', { ttl: 300, renew: false }))
    const hold = deferred<AbortSignal>()
    as('ana', () => titleQueue.run(turn('ana'), ({ signal }) => {
      hold.resolve(signal)
      return contextOfAbort(signal)
    })).catch(ignore)
    const signals = [lease.signal, await hold.promise]
    const contexts = Promise.all(signals.map(contextOfAbort))
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 350)
    t.same(as('ben', () => signals.map(({ aborted }) => aborted)), [true, true])
    t.same(await contexts, ['boot', 'boot'])
  })

  t.test('the abort listener of a task runs in the context of the boot', async (t) => {
    const task = deferred<AbortSignal>()
    const prepare = (_turn: unknown, { signal }: { signal: AbortSignal }): Promise<string> => {
      task.resolve(signal)
      return contextOfAbort(signal)
    }
    const { titleQueue: queue } = await boot(t, backend, { titleQueue: { prepare } })
    await as('ana', () => queue.request(turn('ana')))
    const context = contextOfAbort(await task.promise)
    await as('ben', () => queue.kick(turn('ana')))
    t.equal(await context, 'boot')
  })

  t.test('handlers and hooks keep their request context after a wait, a replay or a take-over', async (t) => {
    const seen: [step: string, own: unknown, found: unknown][] = []
    const inTasks = new Set<unknown>()
    const prepare = (): unknown => inTasks.add(requestContext.get('user'))
    const app = await boot(t, backend, { titleQueue: { prepare } }, async (app) => {
      await app.register(fastifyRequestContext, { defaultStoreValues: ({ headers }) => ({ user: `${headers.user}` }) })
      const note = (step: string) => async ({ headers }: { headers: Record<string, unknown> }): Promise<void> => {
        seen.push([step, headers.user, requestContext.get('user')])
      }
      app.addHook('onSend', note('onSend')).addHook('onResponse', note('onResponse'))
      const share = () => app.dedupe.share({ id: () => 'id', scope: 'public' })
      const refuseFirst = async ({ headers }: { headers: Record<string, unknown> }): Promise<void> => {
        if (headers.user === 'ana') throw await sleep(50, new Error('refused before the handler'))
      }
      const guards = {
        lock: [app.locks.guard({ key: () => 'k', wait: '10s' })],
        quota: [app.quotas.guard({ key: () => 'k', limit: 9, window: '1m' })],
        replay: [share()],
        takeover: [share(), refuseFirst]
      }
      for (const [name, preHandler] of Object.entries(guards)) {
        app.get(`/${name}`, { preHandler: [...preHandler, note('preHandler')] }, async (request) => {
          await note(name)(request)
          await app.titleQueue.request(turn(name))
          return granted(app.titleQueue, turn(name)).finally(() => sleep(20))
        })
      }
    })
    for (const name of ['lock', 'quota', 'replay', 'takeover']) {
      await Promise.all(USERS.map((user) => app.inject({ url: `/${name}`, headers: { user } })))
      await app.titleQueue.release(turn(name))
    }
    t.same(seen.filter(([, own, found]) => own !== found), [])
    t.same(seen.filter(([step]) => step === 'takeover'), [['takeover', 'ben', 'ben']])
    t.equal(seen.filter(([step]) => step === 'onResponse').length, 12)
    t.same([...inTasks], [undefined])
  })
})

tap.test('Redlock runs work in its caller\'s context, and abort listeners in that of the boot', async (t) => {
  const servers = await Promise.all([startRedis(), startRedis(), startRedis()])
  const app = Fastify()
  t.teardown(() => app.close().finally(() => Promise.all(servers.map((server) => server.stop()))))
  await as('boot', async () => await app.register(redlockPlugin, { servers: servers.map(({ url }) => url) }))
  t.same(await Promise.all(USERS.map((user) => as(user, () => app.redlock.run('k', () => sleep(5, who()))))), USERS)

  const lease = await as('ana', () => app.redlock.acquire('k'))
  const context = contextOfAbort(lease.signal)
  await Promise.all(servers.map((server) => server.client().flushall()))
  await t.rejects(as('ben', () => lease.extend()))
  t.equal(await context, 'boot')
})

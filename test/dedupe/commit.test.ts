// backends: all
import tap from 'tap'
import { dedupePlugin, storePlugin } from '../../index.js'
import { aborted, loggingApp, startApp, startRivals } from '../support/apps.js'
import { eachBackend } from '../support/backends.js'
import { code, duplicatesWait, Gate, post, sleep, until, verdict } from './helpers.js'

const kept = { scope: 'public', keep: '1h' } as const
const manual = { keep: '1h', commit: 'manual' } as const
const fail = (statusCode?: number) => Promise.reject(Object.assign(new Error('failed'), { statusCode }))

const failures = ['400', '401', '402', '403', '404', '408', '409', '422', '425', '429', '503', 'throw']
const endings = ['200', '303', ...failures]

/** For each mode, the endings after which the ID is free. */
const modes = {
  'keep alone': { options: {}, frees: [] },
  rerun: { options: { rerun: true }, frees: failures },
  manual: { options: { commit: 'manual' }, frees: failures },
  start: { options: { commit: 'start' }, frees: [] }
} as const

eachBackend((t, backend) => {
  for (const [mode, { options, frees }] of Object.entries(modes)) {
    t.test(`${mode}: only the endings of its column free the ID, and none does after commit()`, async (t) => {
      const runs: string[] = []
      const [a, b] = await backend.apps(t, 2, {}, (app) => {
        app.post('/', { preHandler: app.dedupe.share({ ...kept, ...options }) }, async ({ dedupe }, reply) => {
          const [ending, committing] = dedupe.id.split(' ')
          runs.push(dedupe.id)
          if (committing) await dedupe.commit()
          return ending === 'throw' ? fail() : reply.code(Number(ending)).send(String(runs.length))
        })
      })
      const freed = []
      for (const id of [...endings, ...endings.map((ending) => `${ending} committed`)]) {
        const [first, retry] = [await post(a, id), await post(b, id)]
        if (runs.at(-2) === id) freed.push(id)
        else t.same([retry.statusCode, retry.body], [first.statusCode, first.body])
      }
      t.same(freed.sort(), [...frees].sort())
    })

    t.test(`${mode}: the status of what run throws does not decide whether it runs again`, async (t) => {
      const [a, b] = await backend.apps(t, 2)
      for (const status of [undefined, 302, 401, 409, 429, 500]) {
        let charges = 0
        const charge = () => fail(++charges && status)
        for (const app of [a, b, a]) await t.rejects(app.dedupe.run(`${status}`, charge, { keep: '1h', ...options }))
        t.equal(charges, frees.length === 0 ? 1 : 3)
      }
    })

    t.test(`${mode}: a refusal before the handler is not kept`, async (t) => {
      const app = await backend.app(t, {}, (app) => {
        const preHandler = [app.dedupe.share({ ...kept, ...options }), app.locks.guard({ key: () => 'account' })]
        app.post('/', { preHandler }, async () => 'paid')
      })
      const lease = await app.locks.acquire('account')
      t.equal(verdict(await post(app, 'id')), '409 LOCK_BUSY')
      await lease.release()
      t.equal((await post(app, 'id')).body, 'paid')
    })
  }

  t.test('a handler that charges, and whose mail provider then throws a 429, charges once', async (t) => {
    let charges = 0
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      app.post('/', { preHandler: app.dedupe.share(kept) }, () => fail(++charges && 429))
    })
    for (const app of [a, b, a]) t.equal(verdict(await post(app, 'id')), '429')
    t.equal(charges, 1)
  })

  t.test('idempotent() needs a key, shares, and charges once although a busy lock follows the charge', async (t) => {
    const gate = new Gate()
    const [a, b] = await backend.apps(t, 2, { dedupe: { keep: 1, rerun: true } }, (app) => {
      app.post('/', { preHandler: app.dedupe.idempotent({ scope: 'public' }) }, async () => {
        await gate.pass()
        return app.locks.run('ledger', () => 'booked', { wait: 0 })
      })
    })
    const lease = await a.locks.acquire('ledger')
    t.equal(verdict(await post(a, undefined)), '400 ID_REQUIRED')
    const first = post(a, 'id')
    await gate.entered()
    const duplicate = post(b, 'id')
    await duplicatesWait(b, a, 1)
    gate.open()
    t.same([verdict(await first), verdict(await duplicate)], ['409 LOCK_BUSY', '409 LOCK_BUSY'])
    await lease.release()
    await sleep(10)
    t.same([verdict(await post(b, 'id')), gate.runs], ['409 LOCK_BUSY', 1])
  })

  t.test('run hands its work a commit that can be destructured and repeated', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    await t.rejects(a.dedupe.run('id', () => fail(500), manual), { message: 'failed' })
    await t.rejects(b.dedupe.run('id', async ({ commit }) => {
      await Promise.all([commit(), commit()])
      await commit()
      return fail(409)
    }, manual), { statusCode: 409 })
    await t.rejects(a.dedupe.run('id', () => t.fail('ran again'), manual), { statusCode: 409 })
  })

  t.test('a duplicate takes over work that timed out before its commit, which then cannot commit', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const gate = new Gate()
    const charges: string[] = []
    const pay = (who: string, wait?: () => unknown) => async ({ commit }) => {
      await wait?.()
      await commit()
      return charges.push(who)
    }
    const slow = a.dedupe.run('id', pay('slow', gate.pass), { ...manual, timeout: 300 })
    await gate.entered()
    t.equal(await b.dedupe.run('id', pay('duplicate'), { ...manual, onDuplicate: 'share' }), 1)
    gate.open()
    await t.rejects(slow, code('LOCK_LOST'))
    t.same([charges, await a.dedupe.run('id', pay('third'), manual)], [['duplicate'], 1])
  })

  for (const commit of [undefined, 'start', 'manual'] as const) {
    t.test(`${commit ?? 'keep alone'}: a time-out after the commit is OUTCOME_UNKNOWN, for waiters too`, async (t) => {
      const [a, b] = await backend.apps(t, 2)
      const gate = new Gate()
      const options = { keep: '1h', commit, onDuplicate: 'share' } as const
      const slow = a.dedupe.run('id', async (work) => {
        if (commit === 'manual') await work.commit()
        await gate.pass()
      }, { ...options, timeout: 300 })
      await gate.entered()
      for (let i = 0; i < 2; i++) await t.rejects(b.dedupe.run('id', gate.pass, options), code('OUTCOME_UNKNOWN'))
      gate.open()
      await slow
    })
  }

  t.test('a handler that has answered with a failure can no longer commit, since its client will retry', async (t) => {
    const results: unknown[] = []
    const app = await backend.app(t, {}, (app) => {
      app.post('/', { preHandler: app.dedupe.share({ ...kept, ...manual }) }, async ({ dedupe }, reply) => {
        reply.code(Number(dedupe.id)).send()
        await until(() => reply.raw.writableEnded)
        results.push(await dedupe.commit().then(() => 'committed', (error) => error.code))
      })
    })
    for (const [index, status] of ['503', '202'].entries()) {
      await post(app, status)
      await until(() => results.length > index)
    }
    t.same(results, ['FST_COORD_LOCK_LOST', 'committed'])
  })

  t.test('a commit that is overtaken by its own failure rejects, and leaves the ID free', async (t) => {
    const app = await backend.app(t)
    let committing
    await t.rejects(app.dedupe.run('id', ({ commit }) => {
      committing = commit().then(() => 'committed', (error) => error.code)
      throw new Error('failed')
    }, manual))
    t.same([await committing, await app.dedupe.run('id', () => 'ran', manual)], ['FST_COORD_LOCK_LOST', 'ran'])
  })

  t.test('one commit() covers every guard of the request, and holds when a hook calls it', async (t) => {
    let runs = 0
    const app = await backend.app(t, {}, (app) => {
      const work = async ({ dedupe }) => {
        await dedupe.commit()
        runs++
        await fail(409)
      }
      const guard = app.dedupe.share({ ...kept, ...manual })
      app.post('/', { preHandler: [guard, app.dedupe.reject()] }, work)
      app.post('/hook', { preHandler: [guard, work] }, async () => 'never')
    })
    const verdicts = []
    for (const url of ['/', '/', '/hook', '/hook']) verdicts.push(verdict(await post(app, 'id', { url })))
    t.same([verdicts, runs], [['409', '409', '409', '409 OUTCOME_UNKNOWN'], 2])
  })

  t.test('a commit that fails for one guard of a request counts for none', async (t) => {
    let runs = 0
    const app = await backend.app(t, {}, (app) => {
      const preHandler = [{}, { timeout: 300 }].map((options) => app.dedupe.share({ ...kept, ...manual, ...options }))
      app.post('/', { preHandler }, async ({ dedupe }) => {
        if (++runs === 1) await aborted(dedupe.signal)
        await dedupe.commit()
        return 'paid'
      })
    })
    t.same([verdict(await post(app, 'id')), (await post(app, 'id')).body], ['500 LOCK_LOST', 'paid'])
  })

  t.test('a refusal before the handler frees the ID even after the claim has timed out', async (t) => {
    const app = await backend.app(t, {}, (app) => {
      const slowRefusal = async ({ dedupe, headers }) =>
        headers.refuse && (await aborted(dedupe.signal).then(() => fail(403)))
      app.post(
        '/',
        { preHandler: [app.dedupe.idempotent({ scope: 'public', timeout: 300 }), slowRefusal] },
        async () => 'paid'
      )
    })
    t.same(
      [verdict(await post(app, 'id', { headers: { refuse: '1' } })), (await post(app, 'id')).body],
      ['403', 'paid']
    )
  })

  t.test('a duplicate takes over from a run that stopped on its caller\'s signal', async (t) => {
    const [a, b] = await backend.apps(t, 2)
    const leaving = new AbortController()
    const gate = new Gate()
    const work = () => gate.pass().then(() => leaving.signal.throwIfAborted())
    const first = t.rejects(a.dedupe.run('id', work, { signal: leaving.signal }), { name: 'AbortError' })
    await gate.entered()
    const second = b.dedupe.run('id', () => 'own', { onDuplicate: 'share' })
    await duplicatesWait(b, a, 1)
    leaving.abort()
    gate.open()
    await first
    t.equal(await second, 'own')
  })

  t.test('a duplicate pays for a request that a closing app turned away before its commit', async (t) => {
    const [a, b] = await backend.apps(t, 2, {}, (app) => {
      const preHandler = app.dedupe.idempotent({ scope: 'public', commit: 'manual' })
      app.post('/', { preHandler }, ({ dedupe }) => app.locks.run('account', () => dedupe.commit().then(() => 'paid')))
    })
    const lease = await b.locks.acquire('account')
    const first = post(a, 'id')
    await until(async () => (await b.locks.inspect('account')).waiting === 1)
    const duplicate = post(b, 'id')
    await duplicatesWait(b, a, 1)
    await a.close()
    await lease.release()
    t.same([verdict(await first), (await duplicate).body], ['503 CLOSING', 'paid'])
  })
})

tap.test('work that is cut off is taken over before its commit, and is an unknown outcome after it', async (t) => {
  const { proxy, victim, rival } = await startRivals(t, { storeTimeout: 300, dedupe: { ttl: 600 } })
  const gate = new Gate()
  const early = victim.dedupe.run('early', ({ commit }) => gate.pass().then(commit), manual)
  const late = victim.dedupe.run('late', ({ commit }) => commit().then(gate.pass), manual)
  await gate.entered(2)
  proxy.blackHole()
  const share = { ...manual, onDuplicate: 'share' } as const
  t.equal(await rival.dedupe.run('early', ({ commit }) => commit().then(() => 'rival'), share), 'rival')
  await t.rejects(rival.dedupe.run('late', gate.pass, share), code('OUTCOME_UNKNOWN'))
  proxy.restore()
  gate.open()
  await t.rejects(early, code('LOCK_LOST'))
  await late
  t.equal(await rival.dedupe.run('early', gate.pass, share), 'rival')
})

tap.test('the store decides a commit, even while the instance still trusts its claim', async (t) => {
  const { server, victim, rival } = await startRivals(t)
  const client = server.client()
  t.teardown(() => client.disconnect())
  await t.rejects(victim.dedupe.run('id', async ({ commit, signal }) => {
    await client.flushall()
    await rival.dedupe.run('id', () => 'rival', manual)
    await commit().finally(() => t.match(signal.reason, code('LOCK_LOST')))
  }, manual), code('LOCK_LOST'))
  t.equal(await victim.dedupe.run('id', () => 'again', manual), 'rival')
})

tap.test('a commit that Redis made but could not confirm counts as not called', async (t) => {
  const { server, proxy, victim, rival } = await startRivals(t, { storeTimeout: 300 })
  const client = server.client()
  t.teardown(() => client.disconnect())
  await t.rejects(victim.dedupe.run('id', async ({ commit }) => {
    void proxy.loseNextReply().then(() => proxy.blackHole())
    await commit().finally(async () => {
      const [entry] = await client.keys('*:dedupe:*')
      t.ok(await client.pttl(entry) > 3_600_000, 'Redis has the commit')
      proxy.restore()
    })
  }, manual), code('STORE_UNAVAILABLE'))
  t.equal(await rival.dedupe.run('id', () => 'retried', { ...manual, onDuplicate: 'share' }), 'retried')
})

tap.test('with commit, work runs unprotected only if its own call asks for that, and then cannot commit', async (t) => {
  const { proxy, victim } = await startRivals(t, { storeTimeout: 100, dedupe: { skipOnError: true } })
  proxy.blackHole()
  await t.rejects(victim.dedupe.run('id', () => t.fail('ran'), manual), code('STORE_UNAVAILABLE'))
  const commitError = ({ commit }) => commit().catch((error) => error)
  t.equal(await victim.dedupe.run('id', () => 'ran', { keep: '1h' }), 'ran', 'keep alone follows the default')
  t.match(await victim.dedupe.run('id', commitError, { ...manual, skipOnError: true }), code('STORE_UNAVAILABLE'))
})

tap.test('commit is refused where it could promise nothing', async (t) => {
  const { dedupe } = await startApp(t, { redis: false })
  const invalid = (message: RegExp) => ({ ...code('INVALID_OPTION'), message })
  t.throws(() => dedupe.reject({ commit: 'start' }), invalid(/"commit" needs option "keep"/))
  t.throws(() => dedupe.idempotent({ scope: 'public', keep: 0 }), invalid(/"keep"/))
  t.throws(() => dedupe.idempotent({ scope: 'public', rerun: true }), invalid(/"rerun"/))
  t.throws(() => dedupe.idempotent({ scope: 'public', commit: true }), invalid(/"commit" must be "start" or "manual"/))
  t.throws(() => dedupe.idempotent(), invalid(/"scope"/))
  await t.rejects(dedupe.run('id', () => 1, { commit: 'manual' }), invalid(/"keep"/))
  await t.rejects(dedupe.run('id', ({ commit }) => commit()), invalid(/commit\(\) needs option "keep"/))
  const { app } = loggingApp(t)
  await t.rejects(
    app.register(storePlugin, { redis: false }).register(dedupePlugin, manual).ready(),
    invalid(/cannot be a default/)
  )
})

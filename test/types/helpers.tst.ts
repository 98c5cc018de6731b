import Fastify from 'fastify'
import coordination, {
  clientAddress, redlockPlugin, type Coordination, type Dedupe, type Lease, type LeaseSet, type Locks, type Quotas,
  type Redlock, titleAdminRoutes, type TitleQueue
} from 'fastify-coordination'
import { Cluster as Cluster5, Redis as Redis5 } from 'ioredis-5'
import { Redis as Valkey } from 'iovalkey'
import { expect, test } from 'tstyche'

declare module 'fastify-coordination' {
  interface TitleData {
    region?: 'eu' | 'us'
  }
}

const app = Fastify()
const turn = { userId: 'user', titleId: 'A' }

test('the app has each helper', () => {
  expect(app.coordination).type.toBe<Coordination>()
  expect(app.locks).type.toBe<Locks>()
  expect(app.redlock).type.toBe<Redlock>()
  expect(app.dedupe).type.toBe<Dedupe>()
  expect(app.quotas).type.toBe<Quotas>()
  expect(app.titleQueue).type.toBe<TitleQueue>()
  expect(app.createTitleQueue('devices')).type.toBe<TitleQueue>()
})

test('a request has its leases and its claim', () => {
  app.get('/', (request) => {
    expect(request.leases.get(7)).type.toBe<Lease | undefined>()
    expect(request.dedupe?.signal).type.toBe<AbortSignal | undefined>()
  })
})

test('run resolves with what the work returns', () => {
  expect(app.locks.run('key', async (lease) => lease.fence)).type.toBe<Promise<number>>()
  expect(app.dedupe.run('id', async () => new Date())).type.toBe<Promise<Date>>()
  expect(app.titleQueue.run(turn, async ({ fence }) => fence)).type.toBe<Promise<number>>()
})

test('one key gives a lease and several give a set, and await using takes either', async () => {
  await using lease = await app.locks.acquire('key')
  await using set = await app.locks.acquire(['a', 7])
  await using tried = await app.locks.tryAcquire('key')
  expect(lease).type.toBe<Lease>()
  expect(set).type.toBe<LeaseSet>()
  expect(tried).type.toBe<Lease | null>()
})

test('a turn\'s status tells which members it has', async () => {
  const status = await app.titleQueue.check(turn)
  expect(status).type.not.toHaveProperty('fence')
  if (status.status === 'granted') expect(status.fence).type.toBe<number>()
})

test('augmenting TitleData types the data on its way in and out', () => {
  expect(app.titleQueue.request).type.toBeCallableWith({ ...turn, data: { region: 'eu' } })
  expect(app.titleQueue.request).type.not.toBeCallableWith({ ...turn, data: { region: 'mars' } })
  app.createTitleQueue('devices', {
    prepare: ({ data }) => { expect(data?.region).type.toBe<'eu' | 'us' | undefined>() }
  })
})

test('a lab\'s tasks, holds and events have their unit', async () => {
  const lab = app.createTitleQueue('lab', {
    units: { pixel: ['p1', 2] },
    cleanup: ({ unit, reason }) => {
      expect(unit).type.toBe<string | undefined>()
      expect(reason).type.toBeAssignableTo<string>()
    }
  })
  expect(lab.run({ ...turn, turnId: 7 }, ({ unit }) => unit, { priority: 1 })).type.toBe<Promise<string | undefined>>()
  lab.consume('bot', ({ data }) => { expect(data?.region).type.toBe<'eu' | 'us' | undefined>() })
  expect(lab.configure).type.toBeCallableWith('pixel', null)
  expect(lab.configure).type.not.toBeCallableWith('pixel')
  expect(app.createTitleQueue).type.not.toBeCallableWith('lab', { history: true })
})

test('a limit has the members of its algorithm', async () => {
  const take = app.quotas.take
  expect(take).type.toBeCallableWith('key', { algorithm: 'bucket', limit: 5, window: '1s', burst: 9, wait: '1s' })
  expect(take).type.toBeCallableWith('key', { limits: { day: { algorithm: 'calendar', limit: 5, period: 'day' } } })
  expect(take).type.not.toBeCallableWith('key', { limit: 5, window: '1s', burst: 9 })
  expect(take).type.not.toBeCallableWith('key', { algorithm: 'calendar', limit: 5, window: '1d' })
  expect((await take('key', { limit: 5, window: '1s' })).retryAfterMs).type.toBe<number | null>()
  const { limits } = await take('key', { limits: { minute: { limit: 5, window: '1m' } } })
  expect(limits.minute.remaining).type.toBe<number>()
  expect(take).type.toBeCallableWith('key', { limits: { minute: { limit: 5, window: '1m' }, month: undefined } })
})

test('misuse of a helper does not compile', () => {
  expect(app.locks.acquire).type.not.toBeCallableWith(undefined)
  expect(app.locks.acquire).type.not.toBeCallableWith('key', { tll: 5 })
  expect(app.locks.acquire).type.not.toBeCallableWith('key', { ttl: true })
  expect(app.redlock.acquire).type.not.toBeCallableWith('key', { permits: 2 })
  expect(app.quotas.take).type.not.toBeCallableWith('key', { limit: 5 })
  expect(app.dedupe.run).type.not.toBeCallableWith('id', () => 1, { onDuplicate: 'ignore' })
  expect(app.titleQueue.request).type.not.toBeCallableWith({ userId: 'user' })
})

test('the options of register are checked', () => {
  expect(app.register).type.toBeCallableWith(coordination, { redis: process.env.REDIS_URL, locks: { ttl: '5s' } })
  expect(app.register).type.not.toBeCallableWith(coordination, { redis: true })
  expect(app.register).type.not.toBeCallableWith(coordination, { locks: { permits: 'many' } })
  expect(app.register).type.not.toBeCallableWith(titleAdminRoutes, { prefix: '/admin' })
})

test('a client of ioredis 5 or of iovalkey is a client, and so is one that @fastify/redis 8 has decorated', () => {
  const decorated = {} as Redis5 & Record<string, Redis5>
  expect(app.register).type.toBeCallableWith(coordination, { redis: new Redis5() })
  expect(app.register).type.toBeCallableWith(coordination, { redis: new Cluster5([]) })
  expect(app.register).type.toBeCallableWith(coordination, { redis: new Valkey() })
  expect(app.register).type.toBeCallableWith(coordination, { redis: decorated, connect: 'background' })
  expect(app.register).type.toBeCallableWith(redlockPlugin, { servers: [new Redis5(), new Valkey()] })
  expect(app.register).type.not.toBeCallableWith(coordination, { redis: { duplicate: () => 1 } })
})

test('a block has one end, and clientAddress is a key', () => {
  expect(app.quotas.block('k', { for: '1m' })).type.toBe<Promise<{ until: number }>>()
  expect(app.quotas.block).type.not.toBeCallableWith('k', {})
  expect(app.quotas.block).type.not.toBeCallableWith('k', { for: 1, until: 1 })
  expect(app.quotas.guard).type.toBeCallableWith({ key: clientAddress, limit: 1, window: '1m', fallback: true })
})

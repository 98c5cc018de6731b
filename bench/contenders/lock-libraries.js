// Each library as `withLock(key, work?)`, which waits for the lock, awaits `work`, releases, and says whether it
// held throughout.

import { connect, suiteApp } from './connections.js'

const TTL = 10_000
const WAIT = 30_000

export const lockLibraries = {
  async ours (settings) {
    const { locks } = await (await suiteApp(settings)).ready()
    return async (key, work) => {
      const lease = await locks.acquire(key)
      if (work) await work()
      return await lease.release()
    }
  },

  async 'redis-semaphore' ({ retry = 1, renew = false, ...settings }) {
    const { Mutex } = await import('redis-semaphore')
    const client = await connect(settings)
    const options = {
      lockTimeout: TTL,
      acquireTimeout: WAIT,
      retryInterval: retry,
      refreshInterval: renew ? undefined : 0,
      onLockLost () {}
    }
    return async (key, work) => {
      const mutex = new Mutex(client, key, options)
      await mutex.acquire()
      if (work) await work()
      const held = mutex.isAcquired
      await mutex.release()
      return held
    }
  },

  async '@sesamecare-oss/redlock' ({ retry = 1, ...settings }) {
    const { Redlock } = await import('@sesamecare-oss/redlock')
    const redlock = new Redlock([await connect(settings)], {
      retryCount: WAIT / retry,
      retryDelay: retry,
      retryJitter: 0
    })
    return async (key, work) => {
      const lock = await redlock.acquire([key], TTL)
      if (work) await work()
      await lock.release()
      return true
    }
  },

  async '@verrou/core' ({ retry = 1, ...settings }) {
    const { LockFactory } = await import('@verrou/core')
    const { RedisStore } = await import('@verrou/core/drivers/redis')
    const factory = new LockFactory(new RedisStore({ connection: await connect(settings) }), {
      retry: { delay: retry, timeout: WAIT }
    })
    return async (key, work) => {
      const lock = factory.createLock(key, TTL)
      if (!await lock.acquire()) return false
      if (work) await work()
      await lock.release()
      return true
    }
  }
}

// Uses the core against a real Redis, however it was loaded, and prints what it saw.
module.exports = async function scenario ({ createCoordination, errorCodes }) {
  const suite = await createCoordination({ redis: process.env.REDIS_URL, namespace: `worker-${process.pid}` })
  const refusal = await suite.locks.run('key', () => suite.locks.acquire('key', { wait: 0 }).catch((error) => error))
  await suite.dedupe.run('id', () => 'first', { keep: '1m' })
  const packages = Object.keys(require.cache).map((path) => /.*node_modules\/((@[^/]+\/)?[^/]+)/.exec(path)?.[1])
  console.log(JSON.stringify({
    kind: suite.kind,
    busy: refusal instanceof errorCodes.FST_COORD_LOCK_BUSY,
    kept: await suite.dedupe.run('id', () => 'second', { keep: '1m' }),
    remaining: (await suite.quotas.take('key', { limit: 3, window: '1m' })).remaining,
    turn: (await suite.titleQueue.request({ userId: 'user', titleId: 'A' })).status,
    ofFastify: [...new Set(packages)].filter((name) => /^@?fastify(?!-coordination$|\/error$)/.test(name))
  }))
  await suite.close()
}

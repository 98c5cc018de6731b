/* eslint-disable @typescript-eslint/no-require-imports -- This file stands for a CommonJS user. */
// Pairs each way of loading the main entry with each way of loading the core.
const Fastify = require('fastify')

async function compare (main, core) {
  const store = core.createMemoryStore()
  const app = await Fastify().register(main.default, { store })
  const worker = await core.createCoordination({ store })
  const refusal = await app.locks.run('key', () => worker.locks.acquire('key', { wait: 0 }).catch((error) => error))
  await Promise.all([app.close(), worker.close()])
  return {
    otherClasses: Object.keys(main.errorCodes).filter((code) => main.errorCodes[code] !== core.errorCodes[code]),
    busy: refusal instanceof main.errorCodes.FST_COORD_LOCK_BUSY
  }
}

const bothWays = async (name) => [require(name), await import(name)]

Promise.all(['fastify-coordination', 'fastify-coordination/core'].map(bothWays))
  .then(([mains, cores]) => Promise.all(mains.flatMap((main) => cores.map((core) => compare(main, core)))))
  .then((seen) => console.log(JSON.stringify(seen)))

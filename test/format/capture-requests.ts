// Writes requests.json, with kept responses of many routes: `npx tsx test/format/capture-requests.ts <commit>`.
import assert from 'node:assert/strict'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { writeFixture } from './fixtures.js'
import { ANSWERED, boot, RUNNING_ON_HOST, TIMED_OUT, TIMED_OUT_ON_HOST } from './requests-scenario.js'
import { snapshot } from './snapshot.js'

const server = await startRedis()
const redis = server.client({ protocol: 2 })
const runs: string[] = []
const app = await boot(server, 'released', runs)
const stored = () => snapshot(redis, '*}:dedupe:*')

for (const request of Object.values(ANSWERED)) assert.equal((await app.inject(request)).statusCode, 201)
for (const request of [TIMED_OUT, TIMED_OUT_ON_HOST, RUNNING_ON_HOST]) app.inject(request).catch(() => {})
await until(() => runs.length === Object.keys(ANSWERED).length + 3)
await until(async () => (await stored()).filter(({ value }) => String(value).endsWith('\nT')).length === 2)

const rows = (await stored()).map((key) => `    ${JSON.stringify(key)}`).join(',\n')
writeFixture('requests', `{\n  "capturedAt": ${Date.now()},\n  "keys": [\n${rows}\n  ]\n}`)
await server.stop()
process.exit()

import { setTimeout as sleep } from 'node:timers/promises'
import { NONE } from '../support/figures.js'
import type { Row, Stage } from './stage.js'

const INSTANCES = 4
const HEAP_MB = 256
/** For each instance and route. Together that is three times what the rates allow. */
const RATE = 37.5
const [BEFORE_MS, OUTAGE_MS, AFTER_MS] = [4000, 30_000, 4000]
/** These two figures are those of contenders/overload/fallback.js. */
const [ALLOWED_IN_OUTAGE, ALLOWANCE] = [100 * OUTAGE_MS / 2000, 2000]
const NEAR = { atLeast: 0.8, atMost: 1.25 }

interface Answer {
  name: string
  statusCode: number
  sentAt: number
  ms: number
}

/** Starts an outage, and gives the function that ends it. */
type Outage = (stage: Stage) => Promise<() => unknown>

/** Redis saves as it stops, so that what the month shows afterwards is not a loss of Redis's own. */
const down: Outage = async ({ server }) => {
  const client = server.client({ retryStrategy: null })
  await client.shutdown('SAVE').catch(() => {})
  return () => server.restart()
}

const silent: Outage = async ({ server }) => {
  server.freeze()
  return () => server.thaw()
}

async function serveThrough (stage: Stage, outage: Outage): Promise<void> {
  const instances = await Promise.all(Array.from({ length: INSTANCES }, () => stage.instance({ feature: 'quotas' })))
  const sending = instances.map((one) => one.call<Answer[]>('sendRequests', RATE, BEFORE_MS + OUTAGE_MS + AFTER_MS))
  await sleep(BEFORE_MS)
  const end = await outage(stage)
  const from = Date.now()
  await sleep(OUTAGE_MS)
  await end()
  const answers = (await Promise.all(sending)).flat()
  const served = answers.filter(({ statusCode }) => statusCode === 200)

  stage.record('requests', answers.length)
  const failed = answers.filter(({ statusCode }) => statusCode !== 200 && statusCode !== 429)
  stage.record('answers other than 200 and 429', failed.length, NONE)
  stage.record('slowest answer, ms', answers.reduce((most, { ms }) => Math.max(most, ms), 0), { atMost: 1000 })
  const during = served.filter(({ sentAt }) => sentAt >= from && sentAt < from + OUTAGE_MS)
  const shares = ['fixed', 'sliding', 'bucket'].map((algorithm): [string, number] => {
    return [`a ${algorithm} limit`, during.filter(({ name }) => name === algorithm).length / ALLOWED_IN_OUTAGE]
  })
  shares.push(['an allowance', served.filter(({ name }) => name === 'allowance').length / ALLOWANCE])
  for (const [limit, share] of shares) stage.record(`served, times ${limit}`, share, NEAR)
  const tokens = await instances[0].call<number>('tokensOfMonth')
  stage.record('tokens used', 7 * served.length)
  stage.record('tokens by which the month differs afterwards', Math.abs(tokens - 7 * served.length), NONE)
}

async function aMillionKeys (stage: Stage): Promise<void> {
  const instance = await stage.instance({ feature: 'quotas' }, stage.server.url, HEAP_MB)
  await instance.call('takeKeys', 0, 100_000)
  await stage.server.kill()
  let allowed = await instance.call<number>('takeKeys', 50_000, 250_000)
  const early = await instance.call<number>('liveHeapMb')
  allowed += await instance.call<number>('takeKeys', 250_000, 1_050_000)
  const late = await instance.call<number>('liveHeapMb')
  stage.record('keys that were served', allowed, { atLeast: 40_000 })
  stage.record('live heap, MB', late, { atMost: HEAP_MB })
  stage.record('its growth after the first 200,000 keys, MB', late - early, { atMost: 5 })
}

export const fallback: Row = {
  title: 'Quota guards with `fallback` on four instances, while Redis is away for 30 s',
  scenarios: {
    down: (stage) => serveThrough(stage, down),
    silent: (stage) => serveThrough(stage, silent),
    'million-keys': aMillionKeys
  }
}

// The command's wrapper outlives its job, and the title outlives both.
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import tap from 'tap'
import { createTitleClient } from '../../client/index.js'
import { aborted } from '../support/apps.js'
import { startCommand } from '../support/command.js'
import { until } from '../support/until.js'
import { serve } from './support.js'

tap.setTimeout(300_000)
tap.jobs = 3

/** The shell dies of a signal at once, and leaves a program that takes 1.5 s to tidy up. */
const TIDY = `sh -c 'trap "sleep 1.5; echo tidied >> $LOG; exit" TERM; echo started >> $LOG; sleep 60 & wait'; true`

async function lab (t, options = {}) {
  const LOG = `${t.testdir({ log: '' })}/log`
  const log = () => readFileSync(LOG, 'utf8').split('\n').filter(Boolean)
  const wipes = []
  const titleQueue = { units: { A: ['p1'] }, cleanup: () => void wipes.push(log()), ...options }
  const { baseUrl, queue } = await serve(t, { queue: titleQueue, routes: { turnIds: true } })
  const holders = async () => (await queue.list()).titles[0].holders
  const start = async (script: string) => {
    const job = startCommand(t, ['run', '--url', baseUrl, '--title', 'A', '--', 'sh', '-c', script], { LOG })
    await until(() => log().length > 0)
    return job
  }
  const kick = async () => queue.kick({ ...(await holders())[0], titleId: 'A' })
  return { baseUrl, start, kick, holders, log, firstWipe: () => until(() => wipes[0]) }
}

tap.test('after a kick the job tidies up, and only then is its unit wiped', async (t) => {
  const { start, kick, firstWipe } = await lab(t, { stopTimeout: '1h' })
  const job = await start(TIDY)
  await kick()
  t.same([await firstWipe(), await job.status], [['started', 'tidied'], 75])
})

tap.test('so it does when its hold runs out', async (t) => {
  const { start, firstWipe } = await lab(t, { hold: '2s', stopTimeout: '1h' })
  const job = await start(TIDY)
  t.same([await firstWipe(), await job.status], [['started', 'tidied'], 75])
})

tap.test('a job that does not stop is killed before its unit is wiped', async (t) => {
  const { start, kick, firstWipe, log } = await lab(t, { stopTimeout: '3s' })
  const job = await start('trap "" TERM; while :; do echo beat >> $LOG; sleep 0.02; done')
  await kick()
  const beats = await firstWipe()
  t.same([await job.status, log().length], [75, beats.length])
})

for (const signal of ['SIGTERM', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2', 'SIGALRM', 'SIGABRT']) {
  tap.test(`after ${signal} the job tidies up, and the wrapper releases and exits`, async (t) => {
    const { start, holders, firstWipe } = await lab(t)
    const job = await start(TIDY)
    job.child.kill(signal)
    t.same([await job.status, await holders(), await firstWipe()], [143, [], ['started', 'tidied']])
  })
}

tap.test('when the reader of its stderr has gone, the job still ends by itself', async (t) => {
  const { start, holders, firstWipe } = await lab(t)
  const job = await start('echo started >> $LOG; sleep 1; echo finished >> $LOG; exit 3')
  job.child.stderr.destroy()
  // This makes the wrapper write.
  job.child.kill('SIGTSTP')
  t.same([await job.status, await holders(), await firstWipe()], [3, [], ['started', 'finished']])
})

tap.test('a client that hears of a kick late counts the time that has passed', async (t) => {
  const { baseUrl, kick } = await lab(t, { stopTimeout: '10s' })
  let isCut = true
  const unlessCut = (url, init) => isCut && url.includes('events') ? Promise.reject(new Error('Cut')) : fetch(url, init)
  const client = createTitleClient({ baseUrl, fetch: unlessCut })
  const hold = await client.acquire({ userId: 'ci', titleId: 'A', working: true })
  t.equal(hold.stopWithinMs, 9000)
  await kick()
  await sleep(1000)
  isCut = false
  await aborted(hold.signal)
  t.ok(hold.stopWithinMs > 0 && hold.stopWithinMs <= 8000, `${hold.stopWithinMs} ms`)
  await hold.release()
})

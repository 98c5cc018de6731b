import { writeFileSync } from 'node:fs'
import tap from 'tap'
import { assertRunnable } from '../../client/command/program.js'
import { startCommand } from '../support/command.js'
import { until } from '../support/until.js'
import { serve } from './support.js'

tap.setTimeout(300_000)

const units = { A: ['p1', 'p2'] }
const byToken = (request) => request.headers.authorization
const sh = (script: string) => ['--', 'sh', '-c', script]
/** It has a child of its own, which would keep the command's output open. */
const FOREVER = sh('(sleep 20; echo survived) & echo started; wait')

async function lab (t, queue = {}, routes = { turnIds: true }) {
  const served = await serve(t, { queue, routes })
  const run = (args: string[], env?) => startCommand(t, ['run', '--url', served.baseUrl, '--title', 'A', ...args], env)
  const holders = async () => (await served.queue.list()).titles[0]?.holders ?? []
  return { ...served, run, holders }
}

tap.test('it waits, runs the command with the hold in its environment, and exits with its status', async (t) => {
  const { run, queue, holders } = await lab(t, { units: { A: ['p 1'] }, history: '1h' })
  await queue.request({ userId: 'ada', titleId: 'A' })
  const job = run(['--user', 'ci', ...sh('echo "$TITLE_ID/$TITLE_UNIT/$TITLE_FENCE/$0"; exit 3'), '--wait'])
  await until(() => /waiting for A: position 1, about \d+ s/.test(job.stderr))
  await queue.release({ userId: 'ada', titleId: 'A' })
  t.equal(await job.status, 3)
  const [end] = await queue.history()
  t.has(end, { userId: 'ci', reason: 'released' })
  t.equal(job.stdout, `A/p 1/${end.fence}/--wait\n`)
  t.same(await holders(), [])
})

tap.test('two jobs with one token get two units, and the environment stands in for the flags', async (t) => {
  const { baseUrl, holders } = await lab(t, { units }, { turnIds: true, user: byToken })
  const env = { TITLE_URL: ` ${baseUrl}/ `, TITLE_HEADER: 'x-other: 1\r\nAuthorization:  ci\n' }
  for (const flags of [[], ['--header', 'x-more: 1']]) startCommand(t, ['run', '--title=a', ...flags, ...FOREVER], env)
  await until(async () => (await holders()).length === 2)
  t.same((await holders()).map(({ userId, unit }) => `${userId} ${unit}`).sort(), ['ci p1', 'ci p2'])
})

tap.test('without turnIds it makes up a user, and says so where it may do neither', async (t) => {
  const open = await lab(t, { capacity: 2 }, {})
  for (let i = 0; i < 2; i++) open.run(['--user', 'ci', ...FOREVER])
  await until(async () => (await open.holders()).length === 2)
  t.match(await open.holders(), [{ userId: /^ci-/ }, { userId: /^ci-/ }])

  const closed = await lab(t, {}, { user: byToken })
  const job = closed.run(['--header', 'authorization: ci', ...sh('echo ran')])
  t.same([await job.status, job.stdout], [78, ''])
  t.match(job.stderr, /turnIds: true/)
})

tap.test('it gives up after --wait, and leaves the line', async (t) => {
  const { run, queue } = await lab(t)
  await queue.request({ userId: 'ada', titleId: 'A' })
  for (const wait of ['0', '1500ms']) {
    const job = run(['--wait', wait, ...sh('echo ran')])
    t.same([await job.status, job.stdout, await queue.line('A')], [75, '', []])
  }
})

tap.test('a mistake ends it with the server\'s reason, and with a status that a busy lab does not give', async (t) => {
  for (const [routes, status, message] of [
    [{}, 78, /There is no title "A"\n/],
    [{ prefix: '/lab' }, 78, /Does --url have/],
    [{ user: byToken, turnIds: true }, 77, /did not get A/]
  ]) {
    const job = (await lab(t, { titles: ['B'] }, routes)).run(sh('echo ran'))
    t.equal(await job.status, status)
    t.match(job.stderr, message)
  }
})

tap.test('it keeps checking and extends the hold while the command runs', async (t) => {
  const { run } = await lab(t, { hold: '2s', maxHold: '1m', holderIdleTimeout: '2s' })
  t.equal(await run(sh('sleep 4.5')).status, 0)
})

tap.test('a hold that ends stops the command and all that it has started', async (t) => {
  const { run, queue, holders } = await lab(t)
  const job = run(FOREVER)
  await until(() => job.stdout)
  await queue.kick({ ...(await holders())[0], titleId: 'A' })
  t.same([await job.status, job.stdout], [75, 'started\n'])
  t.match(job.stderr, /lost A.*kicked/)
})

tap.test('a signal reaches the command, after which the title is released; a waiter just leaves', async (t) => {
  const { run, queue, holders, inLine } = await lab(t)
  const job = run(FOREVER)
  await until(() => job.stdout)
  const waiter = run(FOREVER)
  await inLine(1)
  waiter.child.kill('SIGINT')
  t.same([await waiter.status, await queue.line('A')], [75, []])
  job.child.kill('SIGTSTP')
  await until(() => /cannot be suspended/.test(job.stderr))
  job.child.kill('SIGTERM')
  t.same([await job.status, job.stdout, await holders()], [143, 'started\n', []])
})

tap.test('when it is killed, the command ends too and the hold goes idle', async (t) => {
  const { run, queue, answers } = await lab(t, { holderIdleTimeout: '2s', history: '1h' })
  const job = run(FOREVER)
  await until(() => job.stdout)
  // The command can print before its watchdog knows of it. The second check from now was sent after that.
  const answered = answers.length
  await until(() => answers.length >= answered + 2)
  job.child.kill('SIGKILL')
  await job.status
  t.equal(job.stdout, 'started\n')
  t.ok(await until(async () => (await queue.history())[0].reason === 'idle'))
})

tap.test('a command that cannot be started gives 127 or 126, before it joins the line', async (t) => {
  const { run, answers } = await lab(t)
  for (const [file, status] of [['./no-such', 127], ['no-such', 127], ['./package.json/x', 126], ['./docs', 126]]) {
    t.equal(await run(['--', file]).status, status, file)
  }
  t.same(answers, [])
})

tap.test('a script whose interpreter is missing gives 127, and the title back', async (t) => {
  const { run, holders } = await lab(t)
  const script = `${t.testdir()}/script`
  writeFileSync(script, '#!/no/such/shell\n', { mode: 0o755 })
  t.same([await run(['--', script]).status, await holders()], [127, []])
})

tap.test('on Windows, a script that needs a shell is refused at once with what to write', async (t) => {
  const PATH = t.testdir()
  for (const name of ['npm', 'npm.cmd', 'node.exe']) writeFileSync(`${PATH}/${name}`, '', { mode: 0o755 })
  for (const file of ['node', 'node.exe']) t.doesNotThrow(() => assertRunnable(file, { PATH }, true))
  for (const file of ['npm', 'npm.cmd']) {
    t.throws(() => assertRunnable(file, { PATH }, true), { status: 126, message: /-- cmd \/c npm/ })
  }
})

tap.test('it says why the line does not move, and gives no figure then', async (t) => {
  const job = (await lab(t, { units: { A: [] } })).run(['--wait', '0', ...sh('echo ran')])
  t.equal(await job.status, 75)
  t.match(job.stderr, /position 1, but no unit is in service\n/)
})

tap.test('bad arguments are named, and no header is shown', async (t) => {
  const { baseUrl, answers } = await lab(t)
  const good = ['run', '--url', baseUrl, '--title', 'A']
  for (const [args, message] of [
    [[], /must be run/],
    [['run', '--title', 'A', '--', 'true'], /--url or TITLE_URL/],
    [['run', '--url', baseUrl.replace('http://', ''), '--title', 'A', '--', 'true'], /--url must be an http/],
    [['run', '--url', baseUrl, '--', 'true'], /--title/],
    [[...good, 'true'], /goes after --/],
    [[...good, 'ls', '-la'], /goes after --/],
    [[...good, '--title', 'B', '--', 'true'], /--title is given twice/],
    [[...good, '--wait', '', '--', 'true'], /--wait is blank/],
    [[...good, '--wait', '30', '--', 'true'], /30s or 30m/],
    [[...good, '--wait', 'soon', '--', 'true'], /--wait/],
    [[...good, '--priority', '1', '--', 'true'], /no flag --priority/],
    [[...good, '--header', 'Bearer secret', '--', 'true'], /"name: value"/]
  ]) {
    const job = startCommand(t, args)
    t.equal(await job.status, 64)
    t.match(job.stderr, message)
    t.notMatch(job.stderr, /secret/)
  }
  t.same(answers, [])
})

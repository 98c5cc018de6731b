import { spawnSync } from 'node:child_process'
import tap from 'tap'

const REPORT = `
  import { report } from '${new URL('../../scripts/report.js', import.meta.url).href}'
  console.log(JSON.stringify(await report('a.test.ts', process.stdin, process.argv[1] === '0')))`

function countsOf (status: number, ...lines: string[]): unknown {
  const { stdout } = spawnSync(process.execPath, ['--input-type=module', '-e', REPORT, String(status)], {
    input: `${lines.join('\n')}\n`,
    encoding: 'utf8'
  })
  return JSON.parse(stdout.trim().split('\n').at(-1) ?? '')
}

/** The TAP of a test called `name`. */
function subtest (name: string, verdict: string, ...body: string[]): string[] {
  return [`# Subtest: ${name}`, ...body.map((line) => `    ${line}`), verdict]
}

const passing = subtest('good', 'ok 1 - good', 'ok 1', 'ok 2', '1..2')

tap.test('a test counts once, however many assertions and groups it has', async (t) => {
  const failing = subtest('bad', 'not ok 2 - bad', 'not ok 1', 'not ok 2', '1..2')
  const group = subtest('group', 'not ok 1 - group', ...passing, ...failing, '1..2')
  t.strictSame(countsOf(1, ...group, '1..1'), { passed: 1, failed: 1, skipped: 0 })
})

tap.test('a file that was cut short, ended badly or ran no test counts as a failure', async (t) => {
  t.strictSame(countsOf(0, ...passing, '1..1'), { passed: 1, failed: 0, skipped: 0 })
  t.strictSame(countsOf(0, ...passing), { passed: 1, failed: 1, skipped: 0 })
  t.strictSame(countsOf(1, ...passing, '1..1'), { passed: 1, failed: 1, skipped: 0 })
  t.strictSame(countsOf(0, '1..0'), { passed: 0, failed: 1, skipped: 0 })
})

tap.test('a test that is left to another run is not counted', async (t) => {
  t.strictSame(countsOf(0, ...passing, 'ok 2 - other # SKIP filter: /good/', '1..2'), {
    passed: 1, failed: 0, skipped: 0
  })
})

import { spawnSync } from 'node:child_process'
import tap from 'tap'

const REPORT = `
  import { report } from '${new URL('../../scripts/report.js', import.meta.url).href}'
  console.log(JSON.stringify(await report(process.stdin)))`

function totalsOf (...lines: string[]): unknown {
  const { stdout } = spawnSync(process.execPath, ['--input-type=module', '-e', REPORT], {
    input: lines.join('\n'),
    encoding: 'utf8'
  })
  return JSON.parse(stdout.trim().split('\n').at(-1) ?? '')
}

/** The TAP of a test or file called `name`. */
function subtest (name: string, verdict: string, ...body: string[]): string[] {
  return [`# Subtest: ${name}`, ...body.map((line) => `    ${line}`), verdict]
}

const passing = subtest('good', 'ok 1 - good', 'ok 1', 'ok 2', '1..2')

tap.test('a test counts once, however many assertions and groups it has', async (t) => {
  const failing = subtest('bad', 'not ok 2 - bad', 'not ok 1', 'not ok 2', '1..2')
  const group = subtest('group', 'not ok 1 - group', ...passing, ...failing, '1..2')
  t.strictSame(totalsOf(...subtest('a.ts', 'not ok 1 - a.ts', ...group, '1..1')), { passed: 1, failed: 1, skipped: 0 })
})

tap.test('a file that crashed counts as a failure, and the files after it still count', async (t) => {
  t.strictSame(totalsOf(
    ...subtest('killed.ts', 'not ok 1 - killed.ts', ...passing),
    ...subtest('unloadable.ts', 'not ok 2 - unloadable.ts', '1..0 # no tests found'),
    ...subtest('last.ts', 'not ok 3 - timeout!', ...passing, '1..1')
  ), { passed: 2, failed: 2, skipped: 0 })
})

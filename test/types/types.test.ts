import { spawnSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import tap from 'tap'

const folder = import.meta.dirname
const tstyche = join(folder, '..', '..', 'node_modules', '.bin', 'tstyche')

tap.setTimeout(300_000)

// Given a single file, tstyche prints a verdict for each of its tests.
const env = { ...process.env, NO_COLOR: '1', TSTYCHE_NO_INTERACTIVE: 'true' }
const runs = readdirSync(folder).filter((file) => file.endsWith('.tst.ts'))
  .map((file) => ({ file, ...spawnSync(tstyche, [file], { cwd: folder, env, encoding: 'utf8' }) }))

for (const { file, status, stdout, stderr } of runs) {
  const verdicts = Array.from(stdout.matchAll(/^ +([+×]) (.+)$/gm))
  for (const [, mark, name] of verdicts) tap.test(name, async (t) => t.equal(mark, '+'))
  tap.test(`${file} has tests and no other error`, async (t) => {
    t.ok(verdicts.length > 0)
    t.equal(status, 0, 'tstyche succeeds', { output: stdout + stderr })
  })
}

// `npm run test:all` repeats the tests of the guards and routes on older versions of Fastify: see scripts/plan.js.
import { execFileSync } from 'node:child_process'
import tap from 'tap'
import manifest from '../../package.json' with { type: 'json' }
import { OLDER_FASTIFYS, onOlderFastify } from '../../scripts/plan.js'

function versionLoadedAs (name: string): string {
  const { flags, env } = onOlderFastify('test/guards/lifetime.test.ts', name)
  const script = 'import Fastify from "fastify"; process.stdout.write(Fastify().version)'
  const options = { cwd: import.meta.dirname, env: { ...process.env, ...env }, encoding: 'utf8' } as const
  return execFileSync(process.execPath, [...flags, '--input-type=module', '-e', script], options)
}

tap.test('the runs on older Fastifys load the oldest supported version and 5.8.5', async (t) => {
  t.strictSame(OLDER_FASTIFYS.map(versionLoadedAs), [manifest.peerDependencies.fastify.replace('^', ''), '5.8.5'])
})

import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import tap from 'tap'
import manifest from '../../package.json' with { type: 'json' }

const FILES = [
  'guards/lifetime', 'guards/transparency', 'guards/neighbours', 'locks/guard', 'dedupe/guard',
  'routes/turns', 'routes/input', 'routes/events', 'routes/long-poll', 'routes/plugin'
]

const flags = ['--import', import.meta.resolve('tsx'), '--import', import.meta.resolve('./use-oldest-fastify.js')]
// Fastify's version makes no difference to the store.
const options = { cwd: import.meta.dirname, env: { ...process.env, NODE_OPTIONS: '', BACKENDS: 'memory' } }

tap.setTimeout(600_000)

tap.test('the Fastify under test is the oldest in the peer range', async (t) => {
  const script = 'import Fastify from "fastify"; process.stdout.write(Fastify().version)'
  const version = execFileSync(process.execPath, [...flags, '--input-type=module', '-e', script], { ...options, encoding: 'utf8' })
  t.equal(`^${version}`, manifest.peerDependencies.fastify)
})

for (const file of FILES) {
  tap.spawn(process.execPath, [...flags, join(import.meta.dirname, '..', `${file}.test.ts`)], { ...options }, `${file} on the oldest Fastify`)
}

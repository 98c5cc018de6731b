import { execFileSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import tap from 'tap'
import manifest from '../../package.json' with { type: 'json' }

const tests = join(import.meta.dirname, '..')
const testsIn = (folder: string): string[] =>
  readdirSync(join(tests, folder)).filter((name) => name.endsWith('.test.ts')).map((name) => `${folder}/${name}`)

const FILES = [...testsIn('guards'), ...testsIn('routes'), 'locks/guard.test.ts', 'dedupe/guard.test.ts']

/** The other tests run on the newest version. The middle one has the first form of `handlerTimeout`. */
const VERSIONS = {
  'fastify-oldest': manifest.peerDependencies.fastify.replace('^', ''),
  'fastify-middle': '5.8.5'
}

const flags = ['--import', import.meta.resolve('tsx'), '--import', import.meta.resolve('./use-older-fastify.js')]

tap.setTimeout(900_000)

for (const [name, version] of Object.entries(VERSIONS)) {
  // Fastify's version makes no difference to the store.
  const env = { ...process.env, NODE_OPTIONS: '', BACKENDS: 'memory', FASTIFY_PACKAGE: name }
  const options = { cwd: import.meta.dirname, env }

  tap.test(`the Fastify under test is ${version}`, async (t) => {
    const script = 'import Fastify from "fastify"; process.stdout.write(Fastify().version)'
    const args = [...flags, '--input-type=module', '-e', script]
    t.equal(execFileSync(process.execPath, args, { ...options, encoding: 'utf8' }), version)
  })

  for (const file of FILES) {
    tap.spawn(process.execPath, [...flags, join(tests, file)], { ...options }, `${file} on Fastify ${version}`)
  }
}

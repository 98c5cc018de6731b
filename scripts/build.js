// Compiles the package into dist/: ES modules, and for each entry point a CommonJS front and its declarations in one file.
import { execFileSync } from 'node:child_process'
import { rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { rollup } from 'rollup'
import { dts } from 'rollup-plugin-dts'
import './embed.js'

const root = join(import.meta.dirname, '..')
const dist = join(root, 'dist')
const declarations = join(dist, 'declarations')
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc')

/** Only what the entry point's exports reach, so that users' editors and compilers see no internals. */
async function writeDeclarations (entry, banner) {
  const bundle = await rollup({ input: join(declarations, `${entry}.d.ts`), external: /^[@a-z][^:]*$|^node:/, plugins: [dts()] })
  const { output: [{ code }] } = await bundle.generate({ banner })
  await bundle.close()
  // Twice, since TypeBox has other types under `require` than under `import`.
  for (const extension of ['d.ts', 'd.cts']) writeFileSync(join(dist, `${entry}.${extension}`), code)
}

/** Hands on the ES module's own values: a second copy of the code would not know the first one's stores and errors. */
async function writeCommonJs (entry) {
  const names = Object.keys(await import(pathToFileURL(join(dist, `${entry}.js`))))
  writeFileSync(join(dist, `${entry}.cjs`), [
    '\'use strict\'',
    'const entry = require(\'./index.js\')',
    'Object.defineProperty(exports, \'__esModule\', { value: true })',
    ...names.map((name) => `exports.${name} = entry.${name}`),
    ''
  ].join('\n'))
}

rmSync(dist, { recursive: true, force: true })
execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', '--declarationDir', declarations], { cwd: root, stdio: 'inherit' })
await writeDeclarations('index', '/// <reference lib="esnext.disposable" />')
await writeDeclarations('client/index')
await writeCommonJs('index')
await writeCommonJs('client/index')
rmSync(declarations, { recursive: true })

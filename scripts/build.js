// Compiles the package into dist/: ES modules, and for each entry point a CommonJS front and one file of types.
import { execFileSync } from 'node:child_process'
import { chmodSync, copyFileSync, rmSync, writeFileSync } from 'node:fs'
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

const DISPOSABLE = '/// <reference lib="esnext.disposable" />'

/** Users augment this interface, so a program that has both forms of the declarations must still see only one. */
const TITLE_DATA = 'title-data.cjs'

/** Only what the entry point's exports reach, so that users' editors and compilers see no internals. */
async function bundleDeclarations (entry, banner) {
  const titleData = { id: `${entry.includes('/') ? '..' : '.'}/${TITLE_DATA}`, external: true }
  const shared = { name: 'shared', resolveId: (id) => id.endsWith('/title-data.js') ? titleData : null }
  const bundle = await rollup({
    input: join(declarations, `${entry}.d.ts`),
    external: /^[@a-z][^:]*$|^node:/,
    plugins: [shared, dts()]
  })
  const { output: [{ code }] } = await bundle.generate({ banner })
  await bundle.close()
  return code
}

/** Declares that `require` gives the plugin itself, with the other exports as its members. */
function asExportedPlugin (code) {
  const exports = /^export (type )?\{.*\}( from '.*')?;\n/gm
  const signature = '(...args: Parameters<typeof coordination>): ReturnType<typeof coordination>'
  return `${code.replace(exports, '')}declare function plugin${signature};
declare namespace plugin {
${code
  .match(exports)
  .join('')
  .replace(/ from '.*'/g, '')}}
export = plugin;
`
}

/** Hands on the ES module's own values: a second copy of the code would not know the first one's stores and errors. */
async function commonJsFront (entry) {
  const names = Object.keys(await import(pathToFileURL(join(dist, `${entry}.js`))))
  return [
    '\'use strict\'',
    'const entry = require(\'./index.js\')',
    ...names.includes('default') ? ['exports = module.exports = entry.default'] : [],
    'Object.defineProperty(exports, \'__esModule\', { value: true })',
    ...names.map((name) => `exports.${name} = entry.${name}`),
    ''
  ].join('\n')
}

/** The declarations are there twice, since TypeBox has other types under `require` than under `import`. */
async function writeEntry (entry, { banner, forRequire = (code) => code } = {}) {
  const types = await bundleDeclarations(entry, banner)
  writeFileSync(join(dist, `${entry}.d.ts`), types)
  writeFileSync(join(dist, `${entry}.d.cts`), forRequire(types))
  writeFileSync(join(dist, `${entry}.cjs`), await commonJsFront(entry))
}

rmSync(dist, { recursive: true, force: true })
execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', '--declarationDir', declarations], {
  cwd: root,
  stdio: 'inherit'
})
await writeEntry('index', { banner: DISPOSABLE, forRequire: asExportedPlugin })
await writeEntry('core/index', { banner: DISPOSABLE })
await writeEntry('client/index')
await writeEntry('postgres/index')
copyFileSync(join(declarations, 'core/title-queue/title-data.d.ts'), join(dist, TITLE_DATA.replace('.cjs', '.d.cts')))
chmodSync(join(dist, 'client/command/main.js'), 0o755)
rmSync(declarations, { recursive: true })

// Compiles the package into dist/: a few ES modules, and for each entry point a CommonJS front and one file of types.
import { execFileSync } from 'node:child_process'
import { chmodSync, copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { rollup } from 'rollup'
import { dts } from 'rollup-plugin-dts'
import './embed.js'

const root = join(import.meta.dirname, '..')
const dist = join(root, 'dist')
const compiled = join(dist, 'compiled')
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc')

const DISPOSABLE = '/// <reference lib="esnext.disposable" />'

/** Users augment this interface, so a program that has both forms of the declarations must still see only one. */
const TITLE_DATA = 'title-data.cjs'

const ENTRIES = ['index', 'core/index', 'client/index', 'client/command/main', 'postgres/index']
const PACKAGE = /^[@a-z][^:]*$|^node:/

/**
 * The exported schemas are built as the package loads, and TypeBox's 250 modules take longer to load than Fastify. So
 * the few builders that the schemas use are copied into the bundle. Their marks are global symbols, which makes them
 * schemas of any copy of TypeBox.
 */
const TYPEBOX = '@sinclair/typebox'
const typeboxFile = fileURLToPath(import.meta.resolve(TYPEBOX))

/** Node takes about half a millisecond to load a module, however small. The code stays readable, with its comments. */
async function bundleCode () {
  const licence = readFileSync(join(dirname(typeboxFile), '../../license'), 'utf8')
  const isOfTypebox = (id) => id.startsWith(dirname(typeboxFile))
  const bundle = await rollup({
    input: Object.fromEntries(ENTRIES.map((entry) => [entry, join(compiled, `${entry}.js`)])),
    external: (id) => id !== TYPEBOX && PACKAGE.test(id),
    preserveEntrySignatures: 'strict',
    treeshake: { moduleSideEffects: (id) => !isOfTypebox(id) },
    plugins: [{ name: 'typebox', resolveId: (id) => id === TYPEBOX ? typeboxFile : null }],
    onwarn (warning) {
      if (!warning.ids?.every(isOfTypebox)) throw new Error(warning.message)
    }
  })
  await bundle.write({
    dir: dist,
    chunkFileNames: 'chunks/[name].js',
    minifyInternalExports: false,
    hoistTransitiveImports: false,
    banner: ({ moduleIds }) => moduleIds.some(isOfTypebox) ? `/*! This file has parts of TypeBox.\n${licence}*/` : ''
  })
  await bundle.close()
}

/** Only what the entry point's exports reach, so that users' editors and compilers see no internals. */
async function bundleDeclarations (entry, banner) {
  const titleData = { id: `${entry.includes('/') ? '..' : '.'}/${TITLE_DATA}`, external: true }
  const shared = { name: 'shared', resolveId: (id) => id.endsWith('/title-data.js') ? titleData : null }
  const bundle = await rollup({
    input: join(compiled, `${entry}.d.ts`),
    external: PACKAGE,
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
const compile = [tsc, '-p', 'tsconfig.build.json', '--outDir', compiled]
execFileSync(process.execPath, compile, { cwd: root, stdio: 'inherit' })
await bundleCode()
await writeEntry('index', { banner: DISPOSABLE, forRequire: asExportedPlugin })
await writeEntry('core/index', { banner: DISPOSABLE })
await writeEntry('client/index')
await writeEntry('postgres/index')
copyFileSync(join(compiled, 'core/title-queue/title-data.d.ts'), join(dist, TITLE_DATA.replace('.cjs', '.d.cts')))
chmodSync(join(dist, 'client/command/main.js'), 0o755)
rmSync(compiled, { recursive: true })

// Turns each `lua/` and `page/` folder into a module beside it, and likewise the package's version, so that the
// package reads no file at run time.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { basename, dirname, join, relative } from 'node:path'
import { buildSync } from 'esbuild'

const root = join(import.meta.dirname, '..')

/** A Lua file names each file whose locals it uses in a line such as `-- include ./entry.lua`. */
const INCLUDE = /^-- include (\S+)$/gm

/** The paths of what `path` includes, directly or not, each after its own includes and with `path` last. */
export function withIncludes (path, chain = []) {
  if (chain.includes(path)) throw new Error(`${relative(root, path)} includes itself`)
  const includes = [...readFileSync(path, 'utf8').matchAll(INCLUDE)].map(([, name]) => join(dirname(path), name))
  return [...new Set([...includes.flatMap((include) => withIncludes(include, [...chain, path])), path])]
}

function withoutComments (lua) {
  return lua.split('\n').map((line) => line.trim()).filter((line) => line && !line.startsWith('--')).join('\n')
}

/** Gives each file as a list of sources: those that it includes, and then its own. */
function luaModule (folder, files) {
  const lists = files.map((file) => withIncludes(join(folder, file)))
  const paths = [...new Set(lists.flat())]
  const sources = paths.map((path) => withoutComments(readFileSync(path, 'utf8')))
  const members = files.map((file, index) => {
    const list = lists[index].map((path) => `source${paths.indexOf(path)}`)
    return `  ${JSON.stringify(basename(file, '.lua'))}: [${list.join(', ')}]`
  })
  const constants = sources.map((source, index) => `const source${index} = ${JSON.stringify(source)}\n`)
  return `${constants.join('')}export default {\n${members.join(',\n')}\n}\n`
}

/** The script is main.tsx with all that it imports. It holds preact, whose licence asks for its notice. */
function pageModule (folder) {
  const { outputFiles: [script] } = buildSync({
    entryPoints: [join(folder, 'main.tsx')],
    bundle: true,
    minify: true,
    format: 'esm',
    jsx: 'automatic',
    jsxImportSource: 'preact',
    write: false,
    banner: { js: `/*!\n${licenceOf('preact')}*/` }
  })
  const [html, style] = ['index.html', 'style.css'].map((file) => readFileSync(join(folder, file), 'utf8'))
  return `export default ${JSON.stringify({ html, style, script: script.text }, null, 2)}\n`
}

function licenceOf (name) {
  return `${name}: ${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8')}`
}

const MODULES = { lua: luaModule, page: pageModule }

function write (path, origin, code) {
  const [target, source] = [`${path}.generated.ts`, `// Written by scripts/embed.js from ${origin}.\n${code}`]
  if (!existsSync(target) || readFileSync(target, 'utf8') !== source) writeFileSync(target, source)
}

function embed (folder) {
  const kind = basename(folder)
  write(folder, `./${kind}/`, MODULES[kind](folder, readdirSync(folder).sort()))
}

const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
write(join(root, 'core/common/version'), 'package.json', `export default ${JSON.stringify(version)}\n`)

for (const top of ['core', 'routes']) {
  for (const path of readdirSync(join(root, top), { recursive: true })) {
    if (Object.hasOwn(MODULES, basename(path))) embed(join(root, top, path))
  }
}

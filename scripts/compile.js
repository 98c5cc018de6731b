// Compiles the sources and the tests once for a whole run. Under tsx, each test file would take seconds to start.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { transform } from 'esbuild'

const root = join(import.meta.dirname, '..')
const read = (path) => readFileSync(join(root, path), 'utf8')

const FOLDERS = ['client', 'core', 'examples', 'plugins', 'postgres', 'routes', 'test']
const EXPORTS = {
  '.': './index.js', './core': './core/index.js', './client': './client/index.js', './postgres': './postgres/index.js'
}

/** `import.meta` still describes the source, so a test finds the files beside it. */
async function compileFile (path, target) {
  const source = join(root, path)
  const { code } = await transform(read(path), {
    loader: 'ts',
    target: `node${process.versions.node}`,
    tsconfigRaw: path.startsWith('test') ? {} : read('tsconfig.json'),
    sourcefile: source,
    sourcemap: 'inline',
    sourcesContent: false,
    define: {
      'import.meta.url': JSON.stringify(pathToFileURL(source)),
      'import.meta.filename': JSON.stringify(source),
      'import.meta.dirname': JSON.stringify(dirname(source))
    }
  })
  mkdirSync(dirname(target), { recursive: true })
  writeFileSync(target, code)
}

/** Resolves with a function that gives a source file's compiled form, which lasts until this process exits. */
export async function compile () {
  mkdirSync(join(root, '.tap'), { recursive: true })
  const output = mkdtempSync(join(root, '.tap', 'compiled-'))
  process.once('exit', () => rmSync(output, { recursive: true }))
  // The examples import the package by its name, which must not lead to dist/.
  writeFileSync(join(output, 'package.json'), JSON.stringify({ ...JSON.parse(read('package.json')), exports: EXPORTS }))
  symlinkSync(join(root, 'scripts'), join(output, 'scripts'))

  const compiled = (path) => join(output, path.replace(/\.ts$/, '.js'))
  const filesIn = (folder) => readdirSync(join(root, folder), { recursive: true }).map((path) => join(folder, path))
  const sources = ['index.ts', ...FOLDERS.flatMap(filesIn)].filter((path) => /(?<!\.d)\.ts$/.test(path))
  await Promise.all(sources.map((path) => compileFile(path, compiled(path))))
  return compiled
}

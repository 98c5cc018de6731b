import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import tap from 'tap'

const root = join(import.meta.dirname, '..', '..')
const read = (path: string) => readFileSync(join(root, path), 'utf8')
const manifest = JSON.parse(read('package.json'))

tap.test('the lock file matches package.json and names no registry', async (t) => {
  const { packages } = JSON.parse(read('package-lock.json'))
  for (const field of ['version', 'engines', 'dependencies', 'devDependencies', 'peerDependencies'])
    t.strictSame(packages[''][field], manifest[field], field)
  t.strictSame(Object.keys(packages).filter((path) => 'resolved' in packages[path]), [])
})

tap.test('users install exactly the packages that the source imports', async (t) => {
  const sources = ['core', 'plugins', 'routes', 'client', 'postgres']
    .flatMap((folder) =>
      readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' }).map((path) => join(folder, path))
    )
    .filter((path) => /(?<!\.generated)\.ts$/.test(path))
    // The build bundles the page with what it imports.
    .filter((path) => !/[\\/]page[\\/]/.test(path))
  const imported = ['index.ts', ...sources].flatMap((path) =>
    Array.from(
      read(path).matchAll(/(?:^(?:import|export|\}).* from |\bimport\()'(?!node:)((?:@[\w-]+\/)?\w[\w.-]*)/gm),
      ([, name]) => name
    )
  )
  t.strictSame(
    [...new Set(imported)].sort(),
    Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }).sort()
  )
})
